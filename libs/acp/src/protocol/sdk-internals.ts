// The SDK doesn't export its validators, so they are taken from its apps. The SDK is pinned to one
// version, and sdk-internals.spec.ts fails if this stops working.
import type * as Acp from '@agentclientprotocol/sdk';
import * as sdk from '@agentclientprotocol/sdk/unstable';
import { noop } from './async.js';
import type { Issue, Schema } from './validation.js';

type Parse = (value: unknown) => unknown;
type Probe = (method: string, handler: () => void) => Parse | { parse: Parse };

/** The validator for the params of a method that the protocol has. */
export type Validators = Record<
  'request' | 'notification',
  <T = unknown>(method: string) => Schema<T>
>;

/** Finds the validators of the methods that a new SDK app can serve. */
export function validatorsOf(app: object): Validators {
  const paramsOf = (spec: { params: unknown }): unknown => spec.params;
  // Adding a handler now gives its method's parser back.
  const probe = Object.assign(app, { request: paramsOf, notification: paramsOf }) as unknown as {
    onRequest: Probe;
    onNotification: Probe;
  };
  return {
    request: (method) => schemaOf(probe.onRequest(method, noop)),
    notification: (method) => schemaOf(probe.onNotification(method, noop)),
  };
}

function schemaOf<T>(parser: ReturnType<Probe>): Schema<T> {
  return {
    safeParse(value) {
      try {
        const data = typeof parser === 'function' ? parser(value) : parser.parse(value);
        return { success: true, data: data as T };
      } catch (error) {
        return { success: false, error: error as { issues: Issue[] } };
      }
    },
  };
}

/** For what a version 1 agent is sent. */
export const agentValidators = validatorsOf(sdk.agent());

const validators = validatorsOf(sdk.client());

export const sessionNotificationSchema: Schema<Acp.SessionNotification> =
  validators.notification('session/update');

/** For the requests about files, terminals and permissions. */
export const clientRequestSchemas = new Map<string, Schema<unknown>>(
  [
    'fs/read_text_file',
    'fs/write_text_file',
    'terminal/create',
    'terminal/output',
    'terminal/wait_for_exit',
    'terminal/kill',
    'terminal/release',
    'session/request_permission',
  ].map((method) => [method, validators.request(method)]),
);

export const elicitationSchemas: {
  create: Schema<Acp.CreateElicitationRequest>;
  complete: Schema<Acp.CompleteElicitationNotification>;
} = {
  create: validators.request('elicitation/create'),
  complete: validators.notification('elicitation/complete'),
};

/** For a prompt, which a steering request also has to fit. */
export function promptRequestSchema(): Schema<Acp.PromptRequest> {
  return agentValidators.request('session/prompt');
}
