import type * as Acp from '@agentclientprotocol/sdk';
import type * as V2 from '@agentclientprotocol/sdk/experimental/v2';
import { randomUUID } from 'node:crypto';
import { StringDecoder } from 'node:string_decoder';
import { NO_TOOL_CALL } from '../../core/connection.js';
import { toDiffs } from './diffs.js';

/** In version 2 `null` resets a field, and in version 1 it keeps it. */
const RESETS = { title: '', kind: 'other', status: 'pending', content: [], locations: [] };
/** Version 1 repeats a call's whole content. Past this many items, streamed text is joined. */
const MOST_ITEMS = 64;
/** The most output that is kept for a terminal that no tool call shows yet. */
const UNSHOWN_CHARACTERS = 1024 * 1024;

interface Terminal {
  toolCallId?: string;
  readonly decoder: StringDecoder;
  bytes: number;
  /** What has not been passed on yet. */
  output: string;
  exitStatus?: V2.TerminalExitStatus;
}

/** Turns one session's tool calls and terminals into updates of version 1. */
export class ToolCallUpdates {
  private readonly known = new Set<string>();
  /** The content of the unfinished calls, and of the one that finished last. */
  private readonly contents = new Map<string, Acp.ToolCallContent[]>();
  private lastFinished: string | undefined;
  private readonly terminals = new Map<string, Terminal>();

  upsert(given: V2.ToolCallUpdate): Acp.SessionUpdate[] {
    const call = toToolCall(given);
    const { toolCallId, content, status } = call;
    if (content) this.contents.set(toolCallId, content);
    if (
      ['completed', 'failed', 'cancelled'].includes(status!) &&
      this.lastFinished !== toolCallId
    ) {
      this.contents.delete(this.lastFinished!);
      this.lastFinished = toolCallId;
    }
    const shown = (content ?? []).filter((item) => item.type === 'terminal');
    if (shown[0]) call._meta = { ...call._meta, ...this.introduce(shown[0].terminalId) };
    for (const { terminalId } of shown) this.terminal(terminalId).toolCallId = toolCallId;
    return [this.announce(call), ...shown.flatMap(({ terminalId }) => this.report(terminalId))];
  }

  append({ toolCallId, content: item }: V2.ToolCallContentChunk): Acp.SessionUpdate[] {
    const content = [...(this.contents.get(toolCallId) ?? [])];
    const [last, next] = [textIn(content.at(-1)), textIn(item as Acp.ToolCallContent)];
    if (content.length >= MOST_ITEMS && last !== undefined && next !== undefined) {
      content.splice(-1, 1, { type: 'content', content: { type: 'text', text: last + next } });
    } else content.push(...toContent([item]));
    return this.upsert({ toolCallId, content } as V2.ToolCallUpdate);
  }

  /** `output` is all of it so far, and `data` the next piece. */
  updateTerminal(update: V2.TerminalUpdate & { data?: string }): Acp.SessionUpdate[] {
    const { terminalId, output, data, exitStatus } = update;
    const terminal = this.terminal(terminalId);
    const bytes = Buffer.from(output?.data ?? data ?? '', 'base64');
    const fresh = output ? bytes.subarray(terminal.bytes) : bytes;
    terminal.bytes += fresh.length;
    terminal.output += terminal.decoder.write(fresh);
    if (exitStatus) terminal.exitStatus = exitStatus;
    if (terminal.toolCallId !== undefined) return this.report(terminalId);
    terminal.output = terminal.output.slice(-UNSHOWN_CHARACTERS);
    return [];
  }

  /** The request with the tool call that version 1 has in place of a title and a subject. */
  permissionRequest(request: V2.RequestPermissionRequest): Acp.RequestPermissionRequest {
    const { title, subject } = request;
    let toolCall: Acp.ToolCallUpdate = { toolCallId: NO_TOOL_CALL + randomUUID() };
    if (subject?.type === 'tool_call') {
      toolCall = toToolCall((subject as V2.ToolCallPermissionSubject).toolCall);
    } else if (subject?.type === 'command') {
      const { command, cwd, toolCallId } = subject as V2.CommandPermissionSubject;
      const rawInput = { command, cwd };
      toolCall = { toolCallId: toolCallId ?? toolCall.toolCallId, kind: 'execute', rawInput };
    }
    if (!this.known.has(toolCall.toolCallId)) toolCall.title ??= title;
    return { ...request, toolCall } as Acp.RequestPermissionRequest;
  }

  private terminal(terminalId: string): Terminal {
    const known = this.terminals.get(terminalId);
    const terminal = known ?? { decoder: new StringDecoder(), bytes: 0, output: '' };
    this.terminals.set(terminalId, terminal);
    return terminal;
  }

  /** Marks a terminal as the agent's own, or else a version 1 editor would look among its own for it. */
  private introduce(terminal_id: string): Record<string, unknown> {
    const isNew = this.terminal(terminal_id).toolCallId === undefined;
    return isNew
      ? { terminal_info: { terminal_id } }
      : { terminal_output: { terminal_id, data: '' } };
  }

  /** What is new of a terminal, in `_meta`, as Codex reports it in version 1 and Zed reads it. */
  private report(terminalId: string): Acp.SessionUpdate[] {
    const terminal = this.terminal(terminalId);
    const { toolCallId, output: data, exitStatus } = terminal;
    if (!data && !exitStatus) return [];
    Object.assign(terminal, { output: '', exitStatus: undefined });
    const { exitCode = null, signal = null } = exitStatus ?? {};
    const _meta = {
      ...(data && { terminal_output: { terminal_id: terminalId, data } }),
      ...(exitStatus && {
        terminal_exit: { terminal_id: terminalId, exit_code: exitCode, signal },
      }),
    };
    return [{ sessionUpdate: 'tool_call_update', toolCallId: toolCallId!, _meta }];
  }

  private announce(call: Acp.ToolCallUpdate): Acp.SessionUpdate {
    if (this.known.has(call.toolCallId)) return { ...call, sessionUpdate: 'tool_call_update' };
    this.known.add(call.toolCallId);
    return { title: '', ...call, sessionUpdate: 'tool_call' } as Acp.SessionUpdate;
  }
}

function toToolCall(update: V2.ToolCallUpdate): Acp.ToolCallUpdate {
  const fields = Object.entries(update)
    .map(([key, value]) => [key, value === null ? RESETS[key as keyof typeof RESETS] : value])
    .filter(([, value]) => value !== undefined);
  const call = Object.fromEntries(fields) as Acp.ToolCallUpdate;
  return update.content ? { ...call, content: toContent(update.content) } : call;
}

function toContent(items: readonly V2.ToolCallContent[]): Acp.ToolCallContent[] {
  return items.flatMap((item) =>
    item.type === 'diff' && !('newText' in item)
      ? toDiffs(item as V2.Diff)
      : (item as Acp.ToolCallContent),
  );
}

function textIn(item: Acp.ToolCallContent | undefined): string | undefined {
  return item?.type === 'content' && item.content.type === 'text' ? item.content.text : undefined;
}
