import type * as Acp from '@agentclientprotocol/sdk';
import { AcpCapabilityError } from '../../protocol/errors.js';
import { KEPT_PATCH, OUTPUT } from '../../protocol/extensions.js';
import { isObject } from '../../protocol/json.js';
import { withStandardKinds } from '../../protocol/permission-kinds.js';
import type { PromptTarget, UnknownUpdate } from '../../protocol/prompt-target.js';
import { traceKeysOf } from '../../protocol/telemetry/propagation.js';
import { terminalReportIn } from '../../protocol/transcript/terminal-meta.js';
import type { TokenUsage } from '../../protocol/token-usage.js';
import { isToolUpdate } from '../core/updates.js';
import { pickOption } from './questions.js';
import type { Turn } from '../core/turn.js';

export async function delegate(
  turn: Turn,
  target: PromptTarget,
  prompt: Acp.ContentBlock[],
): Promise<Acp.PromptResponse> {
  turn.checkRunning();
  let stopSteering: (() => Promise<void>) | undefined;
  try {
    const { stopReason, usage, output, _meta } = await target.prompt(prompt, {
      signal: turn.work.signal,
      _meta: traceKeysOf(turn.request._meta),
      collect: false,
      onSteerable: (inject) => void (stopSteering ??= turn.passFollowUps(inject)),
      onUpdate: (update) => {
        const passed = passable(update, turn);
        return passed && turn.send(passed, 'delegate');
      },
      onPermission: (request) => passPermission(turn, request),
      onElicitation: (request) => passElicitation(turn, request),
    });
    if (isObject(usage)) turn.addUsage(usage as unknown as TokenUsage);
    return { stopReason, ...passableMeta(_meta, output) };
  } finally {
    await stopSteering?.();
  }
}

/** Our own keys, such as a position, are about the target's session and not ours. */
function passableMeta(given: unknown, output: unknown): Pick<Acp.PromptResponse, '_meta'> {
  const entries = Object.entries(isObject(given) ? given : {}).filter(
    ([key]) => !key.startsWith('nestjs-acp/'),
  );
  if (output !== undefined) entries.push([OUTPUT, output]);
  return entries.length > 0 ? { _meta: Object.fromEntries(entries) } : {};
}

async function passPermission(
  turn: Turn,
  request: Acp.RequestPermissionRequest,
): Promise<Acp.RequestPermissionResponse> {
  const { toolCall, options } = withStandardKinds(request);
  const { optionId } = (await pickOption(turn, passableCall(toolCall), options)) ?? {};
  if (optionId === undefined) return { outcome: { outcome: 'cancelled' } };
  return { outcome: { outcome: 'selected', optionId } };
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
    default:
      return isToolUpdate(update) ? passableCall(update) : update;
  }
}

/** A version 2 agent has more statuses than the history. */
const CLOSEST_STATUS: Partial<Record<string, Acp.ToolCallStatus>> = {
  paused: 'in_progress',
  cancelled: 'failed',
};

function passableCall<T extends Acp.ToolCallUpdate>(call: T): T {
  const status = call.status && CLOSEST_STATUS[call.status];
  // The terminals of the target's client mean nothing to ours. One that the target runs itself stays.
  const own = terminalReportIn(call)?.terminalId;
  const content = call.content
    ?.filter((item) => item.type !== 'terminal' || item.terminalId === own)
    .map(withKeptPatch);
  return { ...call, ...(status && { status }), ...(content && { content }) };
}

function withKeptPatch(item: Acp.ToolCallContent): Acp.ToolCallContent {
  const { changes, patch } = item as { changes?: unknown; patch?: unknown };
  if (item.type !== 'diff' || !changes) return item;
  return { ...item, _meta: { ...item._meta, [KEPT_PATCH]: { changes, patch } } };
}

async function passElicitation(
  turn: Turn,
  request: Acp.CreateElicitationRequest,
): Promise<Acp.CreateElicitationResponse> {
  try {
    const { answer } = await turn.ask('elicitation/create', { ...request, requestId: undefined });
    return answer as Acp.CreateElicitationResponse;
  } catch (error) {
    return { action: error instanceof AcpCapabilityError ? 'decline' : 'cancel' };
  }
}
