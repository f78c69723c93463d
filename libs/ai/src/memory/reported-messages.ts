import type { ModelMessage } from 'ai';
import { type Acp, type SessionUpdate, Transcript, type TranscriptToolCall } from 'nestjs-acp';
import { ENDING, ENDING_TEXT, REFUSED } from '#portable';
import { textOfBlock } from '../content/blocks.js';
import type { SaidPart } from '../content/messages.js';
import { errorOutput, type ToolOutput } from '../content/tool-output.js';

/** The editor's tools, which older histories know only by their kind and input. */
const EDITOR_TOOLS: Partial<Record<string, { name: string; field: string }>> = {
  read: { name: 'read_file', field: 'path' },
  edit: { name: 'write_file', field: 'content' },
  execute: { name: 'run_command', field: 'command' },
};

/**
 * The model's messages for output that has no notes: a handler's own, an older release's, or the
 * last words before a crash. The calls of a slash command are left out, since no model made them.
 */
export function reportedMessages(
  updates: readonly SessionUpdate[],
  isCommand: boolean,
): ModelMessage[] {
  const transcript = new Transcript();
  for (const update of updates) {
    // A call that began before these updates is in a note.
    if (update.sessionUpdate === 'tool_call_update' && !transcript.toolCall(update.toolCallId))
      continue;
    transcript.apply(update);
  }
  const messages: ModelMessage[] = [];
  let text = '';
  let thought = '';
  for (const entry of transcript.entries) {
    if (entry.type === 'message') text += entry.content.map(textOfBlock).join('');
    if (entry.type === 'thought') thought += entry.content.map(textOfBlock).join('');
    if (entry.type !== 'tool_call' || isCommand) continue;
    const toolName = nameOf(entry);
    if (!toolName) continue;
    // Some endpoints take only ids of nine letters and digits.
    const call = { toolName, toolCallId: entry.toolCallId.replace(/[\W_]/g, '').slice(-9) };
    const said: SaidPart[] = [
      // DeepSeek refuses an earlier call that comes without its reasoning.
      ...(thought ? [{ type: 'reasoning' as const, text: thought }] : []),
      { type: 'text', text },
      { type: 'tool-call', ...call, input: entry.rawInput ?? {} },
    ];
    messages.push(
      { role: 'assistant', content: said },
      { role: 'tool', content: [{ type: 'tool-result', ...call, output: outputOf(entry) }] },
    );
    text = thought = '';
  }
  return text ? [...messages, { role: 'assistant', content: text }] : messages;
}

function nameOf({ name, kind, rawInput }: TranscriptToolCall): string | undefined {
  if (name && /^[\w-]{1,64}$/.test(name)) return name;
  const tool = EDITOR_TOOLS[kind ?? 'other'];
  return tool && tool.field in Object(rawInput) ? tool.name : undefined;
}

type ReportedEnd = Partial<TranscriptToolCall> | Acp.ToolCallUpdate;

/** A call's result for the model, from what the user was shown. */
export function outputOf({ status, rawOutput, content, _meta }: ReportedEnd): ToolOutput {
  // A result or the cause of a failure comes last. Before it may stand a preview for the user.
  const last = content?.at(-1);
  const text = last?.type === 'content' ? textOfBlock(last.content) : undefined;
  if (_meta?.[REFUSED] && text) return errorOutput(text);
  if (_meta?.[ENDING] === 'notRun' || status === 'pending') return errorOutput(ENDING_TEXT.notRun);
  if (status !== 'completed') {
    return errorOutput((status === 'failed' && !_meta?.[ENDING] && text) || ENDING_TEXT.unknown);
  }
  if (typeof rawOutput === 'string') return { type: 'text', value: rawOutput };
  if (rawOutput != null) return { type: 'text', value: JSON.stringify(rawOutput) };
  return { type: 'text', value: (content?.[0]?.type !== 'diff' && text) || 'Done.' };
}
