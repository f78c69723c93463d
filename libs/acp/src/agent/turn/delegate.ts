import type * as Acp from '@agentclientprotocol/sdk';
import { AcpCapabilityError } from '../../protocol/errors.js';
import type { PromptTarget, UnknownUpdate } from '../../protocol/prompt-target.js';
import { traceKeysOf } from '../../protocol/telemetry/propagation.js';
import { isToolUpdate } from '../session/updates.js';
import { pickOption } from './questions.js';
import type { Turn } from './turn.js';

export async function delegate(
  turn: Turn,
  target: PromptTarget,
  prompt: Acp.ContentBlock[],
): Promise<Acp.PromptResponse> {
  turn.checkRunning();
  const { stopReason } = await target.prompt(prompt, {
    signal: turn.call.signal,
    _meta: traceKeysOf(turn.call.params._meta),
    onUpdate: (update) => {
      const passed = passable(update, turn);
      return passed && turn.send(passed);
    },
    onPermission: async ({ toolCall, options }) => {
      const option = await pickOption(turn, withoutTerminals(toolCall), options);
      return {
        outcome: option
          ? { outcome: 'selected', optionId: option.optionId }
          : { outcome: 'cancelled' },
      };
    },
    onElicitation: (request) => passElicitation(turn, request),
  });
  return { stopReason };
}

/** What our client can take of the target's update. Its modes and options count if we offered them. */
function passable(
  update: Acp.SessionUpdate | UnknownUpdate,
  turn: Turn,
): Acp.SessionUpdate | undefined {
  const { settings } = turn.session;
  switch (update.sessionUpdate) {
    case 'unknown':
    case 'user_message_chunk': // Our client has shown the prompt.
      return undefined;
    case 'current_mode_update':
      return settings.modes?.availableModes.some(({ id }) => id === update.currentModeId)
        ? update
        : undefined;
    case 'config_option_update': {
      const ours = settings.configOptions ?? [];
      const theirs = new Map(update.configOptions.map((option) => [option.id, option]));
      if (!ours.some(({ id }) => theirs.has(id))) return undefined;
      return ours.every(({ id }) => theirs.has(id))
        ? update
        : { ...update, configOptions: ours.map((option) => theirs.get(option.id) ?? option) };
    }
    default: {
      if (!isToolUpdate(update)) return update;
      const passed = withoutTerminals(update);
      turn.trace?.forwards(passed);
      return passed;
    }
  }
}

/** Terminals are the target's client's, so their ids mean nothing to ours. */
function withoutTerminals<T extends Acp.ToolCallUpdate>(call: T): T {
  return call.content
    ? { ...call, content: call.content.filter(({ type }) => type !== 'terminal') }
    : call;
}

async function passElicitation(
  turn: Turn,
  request: Acp.CreateElicitationRequest,
): Promise<Acp.CreateElicitationResponse> {
  const params = { ...request, requestId: undefined, sessionId: turn.session.id };
  try {
    turn.checkRunning();
    return await turn.session.ask('elicitation/create', params, turn);
  } catch (error) {
    return { action: error instanceof AcpCapabilityError ? 'decline' : 'cancel' };
  }
}
