import { randomUUID } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import { after, handled, type MaybePromise } from '../../protocol/async.js';
import { AcpCapabilityError } from '../../protocol/errors.js';
import { REFUSED } from '../../protocol/extensions.js';
import { resolvePath } from '../../protocol/paths.js';
import { ENDING, ENDING_TEXT, endingOf } from '../../protocol/tool-endings.js';
import { AcpPermissionError } from '../api/permission-error.js';
import { publicError } from '../core/failures.js';
import { sizeOf } from '../core/memory-budget.js';
import { execute } from './execute.js';
import type {
  ExecuteOptions,
  ExecuteResult,
  FileDiff,
  ToolCall,
  ToolDetails,
  ToolProgress,
} from '../api/prompt-context.js';
import { askPermission } from './questions.js';
import type { Turn } from '../core/turn.js';

/** How much unchanged content a call's progress may repeat. */
const SMALL_BYTES = 8 * 1024;
const BYTES_PER_MS = 100;
const LONGEST_WAIT_MS = 2000;
const NOT_ALLOWED = 'Permission was not given.';

export async function runTool<T>(
  turn: Turn,
  details: ToolDetails,
  work: (call: ToolCall) => MaybePromise<T>,
): Promise<T> {
  turn.checkRunning();
  const { permission, title } = details;
  const described = describeTool(turn, details);
  const call = new RunningTool(turn, described);
  // The agent may have announced the call already, to keep a model's order.
  const sessionUpdate = turn.hasOpenTool(call.id) ? 'tool_call_update' : 'tool_call';
  const status = permission ? 'pending' : 'in_progress';
  const announced = turn.send(
    { sessionUpdate, ...described, title, status } as Acp.SessionUpdate,
    'tool',
  );
  const tools = turn.trace?.tools;
  const span = tools?.get(call.id);
  const inSpan = <R>(step: () => R): R => (span ? span.run(step) : step());
  await announced;
  try {
    if (permission) {
      const remember = permission === true ? undefined : permission.remember;
      const allowed = await inSpan(() => askPermission(turn, { ...described, status }, remember));
      turn.checkRunning();
      if (!allowed) throw new AcpPermissionError(title);
      await turn.send(
        { sessionUpdate: 'tool_call_update', toolCallId: call.id, status: 'in_progress' },
        'tool',
      );
    }
    turn.checkRunning();
  } catch (error) {
    const isRefused = error instanceof AcpPermissionError;
    tools?.end(call.id, isRefused ? 'denied' : turn.isCancelled ? 'cancelled' : 'failed');
    const _meta = { [ENDING]: 'notRun', ...(isRefused && { [REFUSED]: true }) };
    await call.end({ status: 'failed', _meta }, isRefused ? NOT_ALLOWED : ENDING_TEXT.notRun);
    throw error;
  }
  const running = (async (): Promise<T> => {
    try {
      const result = await inSpan(() => work(call));
      const shown = details.result?.(result);
      const isContent = typeof shown === 'string' || Array.isArray(shown);
      const progress = (isContent ? { content: shown } : shown) as ToolProgress | undefined;
      const fields = progress && fieldsOf(progress, turn.session.workspace.cwd);
      await call.end({ ...fields, status: 'completed' });
      return result;
    } catch (error) {
      if (turn.isCancelled) tools?.end(call.id, 'cancelled');
      const ending = endingOf(error, turn.work.signal);
      const cause = ending ? ENDING_TEXT[ending] : shownCause(error, details);
      await call.end({ status: 'failed', ...(ending && { _meta: { [ENDING]: ending } }) }, cause);
      throw error;
    }
  })();
  turn.waitFor(running);
  return running;
}

/** A new tool call, as the protocol has it. */
export function describeTool(turn: Turn, details: ToolDetails): Acp.ToolCallUpdate {
  const { toolCallId = randomUUID(), name } = details;
  return { toolCallId, ...(name && { name }), ...fieldsOf(details, turn.session.workspace.cwd) };
}

class RunningTool implements ToolCall {
  readonly id: string;
  readonly #turn: Turn;
  #content: Acp.ToolCallContent[];
  #isOver = false;
  /** When the content was last sent, and the timer for content that waits. */
  #sentAt = performance.now();
  #unsent: NodeJS.Timeout | undefined;

  constructor(turn: Turn, { toolCallId, content }: Acp.ToolCallUpdate) {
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
    return handled(execute(this.#turn, command, args, options, show));
  }

  send(given: Omit<Acp.ToolCallUpdate, 'toolCallId'>): Promise<void> {
    if (this.#isOver) return this.#turn.ready();
    const fields = this.#unsent ? { content: this.#content, ...given } : given;
    clearTimeout(this.#unsent);
    this.#unsent = undefined;
    if (fields.content) this.#sentAt = performance.now();
    this.#content = fields.content ?? this.#content;
    return this.#turn.send({
      sessionUpdate: 'tool_call_update',
      toolCallId: this.id,
      ...fields,
    });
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

function textItem(text: string): Acp.ToolCallContent {
  return { type: 'content', content: { type: 'text', text } };
}

/** Why a call failed, if the client may know. An unexpected error's text can hold secrets. */
function shownCause(error: unknown, { reason }: ToolDetails): string | undefined {
  if (error instanceof AcpPermissionError) return NOT_ALLOWED;
  const given = reason?.(error);
  if (given) return given;
  return error instanceof AcpCapabilityError ? error.message : publicError(error)?.message;
}
