// The methods that open, list and configure sessions, in version 2's terms.
import type * as Acp from '@agentclientprotocol/sdk';
import type * as V2 from '@agentclientprotocol/sdk/experimental/v2';
import { invalidParams } from '../../../protocol/errors.js';
import type { Call } from '../../methods/call.js';
import { forkSession, newSession } from '../../methods/creating.js';
import { listSessions } from '../../methods/listing.js';
import { always, ifServed, type Method } from '../../methods/method.js';
import type { OpenRequest, OpenResult } from '../../methods/opening.js';
import { loadSession, resumeSession } from '../../methods/reopening.js';
import { setConfigOption } from '../../methods/settings.js';
import { seenPosition, withPosition } from '../reconnect.js';
import { V2Listener } from './listener.js';
import { fromConfigOptions, toMcpServers } from './shapes.js';

const [LOAD, RESUME] = ['session/load', 'session/resume'];

type ResumeRequest = OpenRequest & { sessionId: string; replayFrom?: V2.ReplayFrom | null };

/** The listener that a call's client has in its session. */
export function listenerOf(call: Call): V2Listener | undefined {
  const listener = call.hasSession && call.session.listenerOf(call.caller);
  return listener instanceof V2Listener ? listener : undefined;
}

function convertServers(call: Call<OpenRequest>): void {
  const { caller, params } = call;
  const takesHttp = Boolean(caller.advertised?.capabilities.mcpCapabilities?.http);
  const mcpServers = toMcpServers((params.mcpServers ?? []) as V2.McpServer[], takesHttp);
  call.becomes({ ...params, mcpServers });
}

function opened(call: Call, { sessionId, _meta }: OpenResult, replays = false): object {
  const options = call.session.settings.optionsWithModes(call.caller.capabilities);
  const answer = {
    sessionId,
    _meta,
    ...(options.length > 0 && { configOptions: fromConfigOptions(options) }),
  };
  return withPosition(call, answer, replays);
}

function creating(method: Method<OpenRequest>): Method<OpenRequest> {
  return {
    ...method,

    prepare(call) {
      convertServers(call);
      return method.prepare?.(call);
    },

    finish: async (call, result) => opened(call, (await method.finish(call, result)) as OpenResult),
  };
}

export const v2NewSession = creating(newSession);
export const v2ForkSession = creating(forkSession);

function reopeningFor({ params }: Call<ResumeRequest>): Method<ResumeRequest> {
  return params.replayFrom ? loadSession : resumeSession;
}

/** With a replay it is a load, to guards and handlers. With no store, either handler serves both. */
function nameOf({ caller, params }: Call<ResumeRequest>): string {
  const [wanted, other] = params.replayFrom ? [LOAD, RESUME] : [RESUME, LOAD];
  return ifServed(caller, wanted) || !ifServed(caller, other) ? wanted : other;
}

export const v2ResumeSession: Method<ResumeRequest> = {
  isServed: always,

  prepare(call) {
    const { caller, params } = call;
    if (params.replayFrom && params.replayFrom.type !== 'start') {
      throw invalidParams('this agent replays only from the start');
    }
    convertServers(call);
    call.becomes(call.params, nameOf(call));
    // Nothing else could say that the session exists.
    if (!ifServed(caller, call.method)) caller.use(params.sessionId);
    const after = seenPosition(call);
    const onReplay = (): void => listenerOf(call)?.beginReplay();
    call.configure(after === undefined ? { onReplay } : { after });
    call.afterAnswer(() => call.has('failed') && listenerOf(call)?.abandonReplay());
    return reopeningFor(call).prepare?.(call);
  },

  run: (call, handler) => reopeningFor(call).run(call, handler),

  async finish(call, result) {
    const { _meta } = (await reopeningFor(call).finish(call, result)) as OpenResult;
    const replays = Boolean(call.params.replayFrom);
    if (call.position !== undefined) listenerOf(call)?.resumed(replays, call.session.title);
    return opened(call, { _meta }, replays);
  },
};

/** With no store and no handler, the sessions that there are are those of this connection. */
export const v2ListSessions: Method<Acp.ListSessionsRequest> = {
  ...listSessions,
  isServed: always,

  run(call, handler) {
    const { caller, params } = call;
    if (ifServed(caller, call.method)) return listSessions.run(call, handler);
    if (params.cursor != null) throw invalidParams('the cursor is not one that this agent gave');
    return {
      sessions: caller.sessions.sessions.map(({ id, cwd }) => ({ sessionId: id, cwd })).reverse(),
    };
  },
};

export const v2SetConfigOption: Method<Acp.SetSessionConfigOptionRequest> = {
  ...setConfigOption,

  async prepare(call) {
    const { type, ...rest } = call.params as Acp.SetSessionConfigOptionRequest & { type: string };
    if (type !== 'id' && type !== 'boolean') throw invalidParams('the value is of an unknown type');
    if (type === 'id') call.becomes(rest);
    const { settings } = call.caller.use(rest.sessionId).session;
    // In version 1 such a session doesn't have the method.
    if (!settings.configOptions && settings.modeSelect?.id !== rest.configId) {
      throw invalidParams('this session offers no such config option');
    }
    return setConfigOption.prepare(call);
  },

  async finish(call, result) {
    const answer = (await setConfigOption.finish(
      call,
      result,
    )) as Acp.SetSessionConfigOptionResponse;
    return { ...answer, configOptions: fromConfigOptions(answer.configOptions) };
  },
};
