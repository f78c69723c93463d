import type * as Acp from '@agentclientprotocol/sdk';
import { invalidParams } from '../../protocol/errors.js';
import { isTerminalAuth } from '../definition/wiring.js';
import { Fault } from '../failures.js';
import { ifHandled, type Method, pick, resultOf } from './method.js';

export const authenticate: Method<Acp.AuthenticateRequest> = {
  isServed: ifHandled,

  prepare({ connection, params: { methodId } }) {
    const { authMethods } = connection.advertised!;
    const method = authMethods.find(({ id }) => id === methodId);
    if (method && isTerminalAuth(method)) {
      throw invalidParams(
        'a terminal auth method is run by the client, and not passed to authenticate',
      );
    }
    if (!method && authMethods.length > 0) {
      throw invalidParams(
        `the auth method is none of: ${authMethods.map(({ id }) => id).join(', ')}`,
      );
    }
  },

  run: resultOf,

  finish({ connection }, result) {
    if (connection.agent.options.requireAuth && !connection.user) {
      throw new Fault(
        '`requireAuth` needs the authenticate handler to set `context.user`, or to throw',
      );
    }
    return pick(result);
  },
};

export const logout: Method<Acp.LogoutRequest> = {
  isServed: ifHandled,
  run: resultOf,

  finish({ connection }, result) {
    connection.sessions.removeAll();
    connection.setUser(undefined);
    return pick(result);
  },
};
