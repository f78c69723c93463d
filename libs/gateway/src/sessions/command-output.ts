import type { Acp, AcpUpdate } from 'nestjs-acp';
import { TERMINAL_TEXT, terminalReportIn } from '#portable';

/** How much of a command's output is repeated, from its end. */
const LONGEST = 32_768;

/** Adds each command's output as text to its call's last update, for clients that read no `_meta`. */
export class CommandOutput {
  private readonly open = new Map<string, { output: string; content: Acp.ToolCallContent[] }>();

  complete(update: AcpUpdate): AcpUpdate {
    if (update.sessionUpdate !== 'tool_call' && update.sessionUpdate !== 'tool_call_update')
      return update;
    const { toolCallId, status } = update;
    const before = this.open.get(toolCallId);
    const report = terminalReportIn(update);
    if (!before && !report) return update;
    const output = ((before?.output ?? '') + (report?.output ?? '')).slice(-LONGEST - 1);
    const content = update.content ?? before?.content ?? [];
    if (!status || status === 'pending' || status === 'in_progress') {
      this.open.set(toolCallId, { output, content });
      return update;
    }
    this.open.delete(toolCallId);
    if (!output) return update;
    const text =
      output.length > LONGEST ? `…${output.slice(1).replace(/^[\udc00-\udfff]/, '')}` : output;
    const item = {
      content: { type: 'text', text: fenced(text) },
      _meta: { [TERMINAL_TEXT]: true },
    } as const;
    return { ...update, content: [...content, { type: 'content', ...item }] };
  }
}

/** Clients read content as Markdown. */
function fenced(text: string): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = '`'.repeat(longest + 1);
  return `${fence}\n${text.replace(/\n$/, '')}\n${fence}`;
}
