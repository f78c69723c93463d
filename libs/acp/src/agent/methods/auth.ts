import type * as Acp from '@agentclientprotocol/sdk';
import { invalidParams } from '../../protocol/errors.js';
import { isTerminalAuth } from '../definition/wiring.js';
import { ExposedError } from '../core/failures.js';
import { ifHandled, type Method, pick, resultOf } from './method.js';
import { withUserTag } from './user-tag.js';

export const authenticate: Method<Acp.AuthenticateRequest> = {
  isServed: ifHandled,

  prepare({ caller, params: { methodId } }) {
    const authMethods = caller.advertised?.authMethods ?? [];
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

  finish({ caller }, result) {
    if (caller.agent.options.requireAuth && !caller.user) {
      throw new ExposedError(
        '`requireAuth` needs the authenticate handler to set `context.user`, or to throw',
      );
    }
    return withUserTag(caller, pick(result));
  },
};

export const logout: Method<Acp.LogoutRequest> = {
  isServed: ifHandled,
  run: resultOf,

  finish({ caller }, result) {
    caller.sessions.removeAll();
    caller.setUser(undefined);
    return pick(result);
  },
};
