import { parseParams } from '../../protocol/extensions.js';
import { RequestError } from '../../protocol/sdk.js';
import type { ExtensionHandlers } from '../api/handlers.js';
import type { ConnectionHost } from './connection.js';
import { masked } from './masked.js';
import type { ClientParts } from './parts.js';
import { askPermission, elicit } from './questions.js';
import { resourceHandlers } from './resource-handlers.js';

/** Takes what the agent sends to the sessions and to the user's handlers. */
export function connectionHost(parts: ClientParts): ConnectionHost {
  const { settings, backpressure, report } = parts;
  return {
    settings,
    backpressure,
    report,
    resources: resourceHandlers(parts),
    update: (notification, connection) => parts.sessions.route(notification, connection),
    askPermission: (request, signal) => askPermission(parts, request, signal),
    elicit: (request, signal) => masked(parts, signal, () => elicit(parts, request, signal)),
    elicitationCompleted(notification) {
      const { onElicitationComplete: handler } = settings;
      if (handler) void parts.consumers.call((each) => handler(each), notification, undefined);
    },
    extRequest: (method, params, signal) =>
      masked(parts, signal, () => {
        const result = runExtension(settings.extRequests, method, params, signal);
        if (!result) throw RequestError.methodNotFound(method);
        return result;
      }),
    extNotification(method, params, signal) {
      runExtension(settings.extNotifications, method, params, signal)?.catch(report);
    },
    traceOf: (sessionId) => parts.sessions.get(sessionId)?.turn?.traceContext,
  };
}

/** Runs the handler of a custom method. Gives nothing if there is none. */
function runExtension(
  handlers: ExtensionHandlers = {},
  method: string,
  params: unknown,
  signal: AbortSignal,
): Promise<unknown> | undefined {
  const entry = (Object.hasOwn(handlers, method) && handlers[method]) || handlers['*'];
  if (!entry) return undefined;
  const run = async (): Promise<unknown> =>
    typeof entry === 'function'
      ? entry(params, { signal, method })
      : entry.handler(await parseParams(entry.schema, params), { signal, method });
  return run();
}
