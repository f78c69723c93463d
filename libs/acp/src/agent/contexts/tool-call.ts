import type * as Acp from '@agentclientprotocol/sdk';
import { refusalText } from '../../protocol/approval.js';
import { after, handled, type MaybePromise } from '../../protocol/async.js';
import { AcpCapabilityError } from '../../protocol/errors.js';
import { REFUSED } from '../../protocol/extensions.js';
import { resolvePath } from '../../protocol/paths.js';
import { ENDING, ENDING_TEXT, endingOf, type ToolEnding } from '../../protocol/tool-endings.js';
import { AcpOutcomeUnknownError, AcpPermissionError } from '../api/errors.js';
import { publicError } from '../core/failures.js';
import { sizeOf } from '../core/memory-budget.js';
import { jsonCopy } from '../core/step-ending.js';
import { textItem } from '../core/updates.js';
import { execute } from './execute.js';
import type {
  ExecuteOptions,
  ExecuteResult,
  FileDiff,
  ToolCall,
  ToolDetails,
  ToolProgress,
} from '../api/prompt-context.js';
import { askApproval } from './questions.js';
import { failStep } from './step.js';
import type { Turn } from '../core/turn.js';

/** How much unchanged content a call's progress may repeat. */
const SMALL_BYTES = 8 * 1024;
const BYTES_PER_MS = 100;
const LONGEST_WAIT_MS = 2000;

export async function runTool<T>(
  turn: Turn,
  details: ToolDetails,
  work: (call: ToolCall) => MaybePromise<T>,
): Promise<T> {
  turn.checkRunning();
  const { permission, title, repeatable } = details;
  const step = turn.openStep('tool', stepNameOf(turn, details), { repeatable });
  const { hasBegun, key } = step;
  const replay = step.replay<T>();
  if (replay) return replay;
  const described = describeTool(turn, details, key);
  const call = new RunningTool(turn, described, key);
  if (hasBegun && !repeatable) {
    const sent = turn.hasOpenTool(call.id) ? call.endAs('unknown') : undefined;
    return failStep(step, new AcpOutcomeUnknownError(title, key), sent);
  }
  const pause = permission ? undefined : step.start();
  if (pause) await pause;
  // The agent may have announced the call already, to keep a model's order.
  const sessionUpdate = turn.hasOpenTool(call.id) ? 'tool_call_update' : 'tool_call';
  const status = permission ? 'pending' : 'in_progress';
  const announced = turn.send(
    { sessionUpdate, ...described, title, status } as Acp.SessionUpdate,
    'tool',
  );
  const tools = turn.trace?.tools;
  const span = tools?.get(call.id);
  const inSpan = <R>(action: () => R): R => (span ? span.run(action) : action());
  try {
    await announced;
  } catch (error) {
    return failStep(step, error);
  }
  try {
    if (permission) {
      const how = { ...(permission !== true && permission), step: key };
      const { approved, reason } = await inSpan(() =>
        askApproval(turn, { ...described, status }, how),
      );
      turn.checkRunning();
      if (!approved) throw new AcpPermissionError(title, reason);
      await (step.start() ?? call.send({ status: 'in_progress' }));
    }
    turn.checkRunning();
  } catch (error) {
    const isRefused = error instanceof AcpPermissionError;
    tools?.end(call.id, isRefused ? 'denied' : turn.isCancelled ? 'cancelled' : 'failed');
    const ending = hasBegun ? 'unknown' : 'notRun';
    const _meta = { [ENDING]: ending, [REFUSED]: true };
    const sent = isRefused
      ? call.end({ status: 'failed', _meta }, refusalText(error.reason))
      : call.endAs(ending);
    return failStep(step, error, sent);
  }
  const running = (async (): Promise<T> => {
    let [result, sent]: [T?, Promise<void>?] = [];
    try {
      const given = await inSpan(() => step.run(() => work(call)));
      const shown = details.result?.(given);
      const isContent = typeof shown === 'string' || Array.isArray(shown);
      const progress = (isContent ? { content: shown } : shown) as ToolProgress | undefined;
      const fields = progress && fieldsOf(progress, turn.session.workspace.cwd);
      result = turn.attempt ? jsonCopy(given, title) : given;
      sent = call.end({ ...fields, status: 'completed' });
    } catch (error) {
      if (turn.isCancelled) tools?.end(call.id, 'cancelled');
      const ending = endingOf(error, turn.work.signal);
      sent = ending
        ? call.endAs(ending)
        : call.end({ status: 'failed' }, shownCause(error, details));
      return failStep(step, error, sent);
    }
    await Promise.all([sent, step.end({ result })]);
    return result;
  })();
  turn.waitFor(running);
  return running;
}

/** A new tool call, as the protocol has it. */
export function describeTool(turn: Turn, details: ToolDetails, id: string): Acp.ToolCallUpdate {
  const { toolCallId = id, name } = details;
  return { toolCallId, ...(name && { name }), ...fieldsOf(details, turn.session.workspace.cwd) };
}

/** A call's id may be new in each attempt, so it counts only where names can't be counted. */
function stepNameOf(turn: Turn, { toolCallId, name, title }: ToolDetails): string {
  return (turn.attempt?.scope.options.continues ? toolCallId : undefined) ?? name ?? title;
}

class RunningTool implements ToolCall {
  readonly id: string;
  readonly #turn: Turn;
  #content: Acp.ToolCallContent[];
  #isOver = false;
  /** When the content was last sent, and the timer for content that waits. */
  #sentAt = performance.now();
  #unsent: NodeJS.Timeout | undefined;

  constructor(
    turn: Turn,
    { toolCallId, content }: Acp.ToolCallUpdate,
    readonly key: string,
  ) {
    this.id = toolCallId;
    this.#turn = turn;
    this.#content = content ?? [];
  }

  update(changes: ToolProgress): Promise<void> {
    return this.send(fieldsOf(changes, this.#turn.session.workspace.cwd));
  }

  /** Each update has to repeat all the content, so beside a large diff only the latest text is sent, now and then. */
  progress(text: string): Promise<void> {
    const others = this.#content.filter((it) => it.type !== 'content');
    const content = [...others, textItem(text)];
    const size = sizeOf(others);
    const wait = this.#sentAt + Math.min(size / BYTES_PER_MS, LONGEST_WAIT_MS) - performance.now();
    if (size < SMALL_BYTES || wait <= 0 || this.#isOver) return this.send({ content });
    this.#content = content;
    this.#unsent ??= after(wait, () => void this.send({}));
    return this.#turn.ready();
  }

  diff(diff: FileDiff): Promise<void> {
    const path = resolvePath(this.#turn.session.workspace.cwd, diff.path);
    const others = this.#content.filter((item) => item.type !== 'diff' || item.path !== path);
    return this.update({ content: [...others, { type: 'diff', ...diff }] });
  }

  execute(
    command: string,
    args?: readonly string[],
    options?: ExecuteOptions,
  ): Promise<ExecuteResult> {
    const show = (terminalId: string): Promise<void> =>
      this.update({ content: [...this.#content, { type: 'terminal', terminalId }] });
    return handled(this.#turn.unlessLeft(execute(this.#turn, command, args, options, show)));
  }

  send(given: Omit<Acp.ToolCallUpdate, 'toolCallId'>): Promise<void> {
    if (this.#isOver) return this.#turn.ready();
    const fields = this.#unsent ? { content: this.#content, ...given } : given;
    clearTimeout(this.#unsent);
    this.#unsent = undefined;
    if (fields.content) this.#sentAt = performance.now();
    this.#content = fields.content ?? this.#content;
    return this.#turn.send(
      { sessionUpdate: 'tool_call_update', toolCallId: this.id, ...fields },
      'tool',
    );
  }

  endAs(ending: ToolEnding): Promise<void> {
    return this.end({ status: 'failed', _meta: { [ENDING]: ending } }, ENDING_TEXT[ending]);
  }

  end(fields: Omit<Acp.ToolCallUpdate, 'toolCallId'>, cause?: string): Promise<void> {
    const sent = this.send({
      ...fields,
      ...(cause && { content: [...this.#content, textItem(cause)] }),
    });
    this.#isOver = true;
    return sent;
  }
}

function fieldsOf(details: ToolProgress, cwd: string): Omit<Acp.ToolCallUpdate, 'toolCallId'> {
  const { title, kind, rawInput, rawOutput, diff, content } = details;
  const absolute = <T extends { path: string }>(it: T): T => ({
    ...it,
    path: resolvePath(cwd, it.path),
  });
  const locations = details.locations?.map((it) =>
    absolute(typeof it === 'string' ? { path: it } : it),
  );
  const items = [diff ? [{ type: 'diff' as const, ...diff }] : [], content ?? []]
    .flat()
    .map((item) => (typeof item === 'string' ? textItem(item) : item))
    .map((item) => (item.type === 'diff' ? absolute(item) : item));
  const fields = {
    title,
    kind,
    rawInput,
    rawOutput,
    locations,
    content: (diff ?? content) === undefined ? undefined : items,
  };
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));
}

/** Why a call failed, if the client may know. An unexpected error's text can hold secrets. */
function shownCause(error: unknown, { reason }: ToolDetails): string | undefined {
  if (error instanceof AcpPermissionError) return refusalText(error.reason);
  const given = reason?.(error);
  if (given) return given;
  return error instanceof AcpCapabilityError ? error.message : publicError(error)?.message;
}
