import { randomUUID } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import { handled, type MaybePromise } from '../../protocol/async.js';
import { AcpCapabilityError } from '../../protocol/errors.js';
import { resolvePath } from '../../protocol/paths.js';
import { publicError } from '../failures.js';
import { execute } from './execute.js';
import type {
  ExecuteOptions,
  ExecuteResult,
  FileDiff,
  ToolCall,
  ToolDetails,
  ToolProgress,
} from './prompt-context.js';
import { askPermission } from './questions.js';
import type { Turn } from './turn.js';

/** The user did not allow a tool call, so its work did not run. */
export class AcpPermissionError extends Error {
  override readonly name = 'AcpPermissionError';

  constructor(title: string) {
    super(`Permission was not given: ${title}`);
  }
}

export async function runTool<T>(
  turn: Turn,
  details: ToolDetails,
  work: (call: ToolCall) => MaybePromise<T>,
): Promise<T> {
  turn.checkRunning();
  const { permission, title } = details;
  const described = describeTool(turn, details);
  const call = new RunningTool(turn, described);
  const status = permission ? 'pending' : 'in_progress';
  await turn.send(
    { sessionUpdate: 'tool_call', ...described, title, status } as Acp.SessionUpdate,
    true,
  );
  const tools = turn.trace?.tools;
  const span = tools?.get(call.id);
  const inSpan = <R>(step: () => R): R => (span ? span.run(step) : step());
  try {
    if (permission) {
      const remember = permission === true ? undefined : permission.remember;
      const allowed = await inSpan(() => askPermission(turn, { ...described, status }, remember));
      turn.checkRunning();
      if (!allowed) throw new AcpPermissionError(title);
      await call.send({ status: 'in_progress' });
    }
    turn.checkRunning();
    const result = await inSpan(() => work(call));
    await call.end('completed');
    return result;
  } catch (error) {
    if (turn.isCancelled) tools?.end(call.id, 'cancelled');
    else if (error instanceof AcpPermissionError) tools?.end(call.id, 'denied');
    await call.end('failed', turn.call.aborted ? undefined : shownCause(error));
    throw error;
  }
}

/** A new tool call, as the protocol has it. */
export function describeTool(turn: Turn, details: ToolProgress): Acp.ToolCallUpdate {
  return { toolCallId: randomUUID(), ...fieldsOf(details, turn.session.cwd) };
}

class RunningTool implements ToolCall {
  readonly id: string;
  readonly #turn: Turn;
  #content: Acp.ToolCallContent[];
  #isOver = false;

  constructor(turn: Turn, { toolCallId, content }: Acp.ToolCallUpdate) {
    this.id = toolCallId;
    this.#turn = turn;
    this.#content = content ?? [];
  }

  update(changes: ToolProgress): Promise<void> {
    return this.send(fieldsOf(changes, this.#turn.session.cwd));
  }

  progress(text: string): Promise<void> {
    return this.update({ content: [...this.#content.filter((it) => it.type !== 'content'), text] });
  }

  diff(diff: FileDiff): Promise<void> {
    const path = resolvePath(this.#turn.session.cwd, diff.path);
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

  send(fields: Omit<Acp.ToolCallUpdate, 'toolCallId'>): Promise<void> {
    if (this.#isOver) return this.#turn.session.ready();
    this.#content = fields.content ?? this.#content;
    return this.#turn.send({ sessionUpdate: 'tool_call_update', toolCallId: this.id, ...fields });
  }

  end(status: 'completed' | 'failed', cause?: string): Promise<void> {
    const sent = this.send({
      status,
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
function shownCause(error: unknown): string | undefined {
  if (error instanceof AcpPermissionError) return 'Permission was not given.';
  return error instanceof AcpCapabilityError ? error.message : publicError(error)?.message;
}
