import type * as Acp from '@agentclientprotocol/sdk';
import {
  ACTIVITY,
  END_OF_REPLAY,
  END_OF_REPLAY_KEY,
  RECONNECT,
  STEERING,
  TURN_ORDER,
} from '../../../protocol/extensions.js';
import { RequestError } from '../../../protocol/sdk.js';
import type { ListenedSession, SessionListener } from '../../core/participant.js';
import { isCustomMethod } from '../../definition/handlers.js';
import type { Call } from '../../methods/call.js';
import { extension } from '../../methods/extension.js';
import { initialize } from '../../methods/initialize.js';
import type { Method } from '../../methods/method.js';
import type { OpenRequest, OpenResult } from '../../methods/opening.js';
import { prompt } from '../../methods/prompt.js';
import { setConfigOption } from '../../methods/settings.js';
import { METHODS } from '../../methods/table.js';
import { toolCallForClient } from '../client-forms.js';
import type { Connection } from '../connection.js';
import type { Dialect } from '../dialect.js';
import { withExtensions } from '../own-extensions.js';
import { followTurn, namedTurn, seenPosition, turnResult, withPosition } from '../reconnect.js';
import { steering, steers } from '../steering.js';
import { V1Listener } from './listener.js';
import { OPENING, parseV1 } from './params.js';

/** Version 1: a prompt is answered when its turn ends. */
export class V1Dialect implements Dialect {
  readonly version = 1;
  /** The prompts whose senders wait to hear that their turn has begun. */
  private unstarted: Set<string> | undefined;

  constructor(private readonly connection: Connection) {}

  methodFor(name: string): Method | undefined {
    if (name === STEERING && steers(this.connection)) return steering as Method;
    return TABLE.get(name) ?? (isCustomMethod(name) ? extension : undefined);
  }

  parse(name: string, params: unknown): unknown {
    return name.startsWith('_') || !TABLE.has(name) ? params : parseV1(name, params);
  }

  /** The client is to be told when this prompt's turn begins. */
  expectStart(promptId: string): void {
    (this.unstarted ??= new Set()).add(promptId);
  }

  /** Gives whether the client was still waiting for that. */
  forgetStart(promptId: string): boolean {
    return this.unstarted?.delete(promptId) ?? false;
  }

  listen(session: ListenedSession): SessionListener {
    return new V1Listener(this.connection, session, this);
  }

  requestParams(_method: string, params: Partial<Acp.RequestPermissionRequest>): object {
    const { toolCall } = params;
    if (!toolCall) return params;
    return { ...params, toolCall: toolCallForClient(toolCall, this.connection.capabilities) };
  }

  forward(notification: Acp.SessionNotification): Promise<void> {
    return this.connection.client.send('session/update', notification);
  }
}

function connectionOf({ caller }: Call): Connection {
  return caller as Connection;
}

const v1Initialize: Method<Acp.InitializeRequest> = {
  ...initialize,

  finish(call, result) {
    const response = initialize.finish(call, result) as Acp.InitializeResponse;
    const { host, capabilities } = call.caller;
    const ifServed = (key: string): string | false => host.backend.serves(key) && key;
    const ifWanted = (key: string): string | false => Boolean(capabilities.meta[key]) && key;
    const loads = response.agentCapabilities?.loadSession;
    return withExtensions(call.caller, response, [
      ifServed(RECONNECT.capability),
      ifServed(END_OF_REPLAY_KEY) || (loads && ifWanted(END_OF_REPLAY_KEY)),
      ifWanted(ACTIVITY.capability),
      ifWanted(TURN_ORDER.capability) && ifServed(TURN_ORDER.capability),
    ]);
  },
};

const v1Prompt: Method<Acp.PromptRequest> = {
  ...prompt,

  prepare(call) {
    const { caller, params } = call;
    if (params._meta)
      call.configure({ id: namedTurn(call), queues: params._meta[TURN_ORDER.queue] === true });
    prompt.prepare(call);
    const { capability } = TURN_ORDER;
    if (!caller.capabilities.meta[capability] || !caller.host.backend.serves(capability)) return;
    const dialect = connectionOf(call).handshake.dialect as V1Dialect;
    const { id } = call.turn;
    dialect.expectStart(id);
    call.afterAnswer(() => dialect.forgetStart(id));
  },

  async fail(call, error) {
    try {
      return await prompt.fail(call, error);
    } catch (failure) {
      if (!call.hasTurn || !call.turn.hasLeft || call.caller.ending) throw failure;
      return followTurn(call);
    }
  },
};

/** The select for the modes is offered only beside the agent's own options. */
const v1SetConfigOption: Method<Acp.SetSessionConfigOptionRequest> = {
  ...setConfigOption,

  async prepare(call) {
    await setConfigOption.prepare(call);
    if (call.method === 'session/set_config_option' || call.session.settings.configOptions) return;
    throw RequestError.methodNotFound('session/set_config_option');
  },
};

function opening(name: string): Method<OpenRequest> {
  const method = METHODS[name as keyof typeof METHODS] as Method<OpenRequest>;
  const replays = name === 'session/load';
  return {
    ...method,

    prepare(call) {
      if (replays || name === 'session/resume') call.configure({ after: seenPosition(call) });
      return method.prepare?.(call);
    },

    async finish(call, result) {
      const answer = (await method.finish(call, result)) as OpenResult;
      const { capabilities, stream } = connectionOf(call);
      if (replays && call.position !== undefined && capabilities.meta[END_OF_REPLAY_KEY]) {
        stream.notify(END_OF_REPLAY, { sessionId: call.params.sessionId });
      }
      return withPosition(call, answer, replays);
    },
  };
}

const TABLE = new Map<string, Method>([
  ...(Object.entries(METHODS) as [string, Method][]),
  ...OPENING.map((name): [string, Method] => [name, opening(name) as Method]),
  ['initialize', v1Initialize as Method],
  ['session/prompt', v1Prompt as Method],
  ['session/set_config_option', v1SetConfigOption as Method],
  [RECONNECT.turnResult, turnResult as Method],
]);
