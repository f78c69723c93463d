import type { Invocation, InvokingCaller } from '../../agent/definition/definition.js';
import type { ConnectionRequest } from '../../agent/api/context.js';

const CALL = Symbol('call');

type View = ConnectionRequest & { [CALL]?: Invocation };

const bases = new WeakMap<InvokingCaller, View>();

/**
 * The connection's request, with `user` tied to the connection's. Its method is POST, so that no
 * cache shares answers between users.
 */
export function connectionRequest(connection: InvokingCaller): ConnectionRequest {
  let base = bases.get(connection);
  if (base) return base;
  base = Object.create(connection.httpRequest, {
    method: { value: 'POST', writable: true, enumerable: true },
    user: {
      enumerable: true,
      get: () => connection.user,
      // A guard that lets strangers in sets no user, which signs nobody out.
      set(this: View, user: unknown) {
        if (user) connection.setUser(user, this[CALL], this);
      },
    },
  }) as View;
  bases.set(connection, base);
  return base;
}

/** One call's own view of the request, where guards and interceptors can leave things. */
export function callRequest(call: Invocation): ConnectionRequest {
  const view = Object.create(connectionRequest(call.caller)) as View;
  view[CALL] = call;
  return view;
}

const INERT_FIELDS: Record<string | symbol, unknown> = {
  headersSent: false,
  sent: false,
  statusCode: 200,
  get: () => undefined,
  getHeader: () => undefined,
  getHeaders: () => ({}),
  hasHeader: () => false,
};

/** A response that takes any call and does nothing, for enhancers that were written for HTTP. */
export const INERT_RESPONSE: object = new Proxy(
  {},
  {
    get(_target, key) {
      // It must pass for neither a promise nor an Observable.
      if (key === 'then' || key === 'subscribe') return undefined;
      if (key === 'raw') return INERT_RESPONSE;
      if (key === 'locals') return {};
      return typeof key === 'symbol' || Object.hasOwn(INERT_FIELDS, key)
        ? INERT_FIELDS[key]
        : () => INERT_RESPONSE;
    },
    set: () => true,
  },
);
