import { clientRequestSchemas } from '../../protocol/sdk-internals.js';

/** The methods that the client serves itself, or refuses for want of a handler. */
export const CLIENT_METHODS: ReadonlySet<string> = new Set([
  ...clientRequestSchemas.keys(),
  'session/update',
  'elicitation/create',
  'elicitation/complete',
]);

/** The methods that change what the client knows of the connection and its sessions. */
const STATEFUL =
  /^(initialize|authenticate|logout|auth\/log(in|out)|\$\/.*|session\/(new|load|resume|fork|close|delete|prompt|cancel))$/;

/** Throws unless a handler may be registered under this name. */
export function checkHandlerName(method: string): void {
  if (CLIENT_METHODS.has(method) || method.startsWith('$/')) {
    throw new TypeError(`${method} is no custom method: the client has its own option for it.`);
  }
}

/** Throws unless the method may be sent as a custom one. */
export function checkCustomMethod(method: string, nonstandard: boolean | undefined): void {
  if (method.startsWith('_')) return;
  if (!nonstandard) {
    throw new TypeError(
      `A custom method's name must begin with "_", which "${method}" doesn't. ` +
        'For an agent that breaks this rule, pass { nonstandard: true }.',
    );
  }
  if (STATEFUL.test(method)) {
    throw new TypeError(`${method} is no custom method: the client has its own call for it.`);
  }
}
