// Reads and rewrites a model's messages.
import type { AssistantContent, ModelMessage, ToolResultPart } from 'ai';
import type { Attachment } from './blocks.js';
import { attachmentIn, type ToolOutput } from './tool-output.js';

export type SaidPart = Exclude<AssistantContent, string>[number];
export type MessagePart = Exclude<ModelMessage['content'], string>[number];

export function partsOf({ content }: ModelMessage): MessagePart[] {
  return typeof content === 'string' ? [{ type: 'text', text: content }] : content;
}

/** The messages with each part replaced, or left out. A message that has no part left goes too. */
export function withParts(
  messages: readonly ModelMessage[],
  change: (part: MessagePart) => MessagePart | undefined,
): ModelMessage[] {
  return messages.flatMap((message) => {
    if (typeof message.content === 'string') return message;
    const content = message.content.flatMap((part) => change(part) ?? []);
    return content.length > 0 ? ({ ...message, content } as ModelMessage) : [];
  });
}

/** Tells of files in words, in place of sending them. That holds for those in results too. */
export function withFilesNamed(
  messages: readonly ModelMessage[],
  isLeftOut: (file: Attachment) => boolean = () => true,
): ModelMessage[] {
  const named = <Part extends object>(part: Part): Part | { type: 'text'; text: string } => {
    const file = attachmentIn(part);
    if (!file || !isLeftOut(file)) return part;
    return { type: 'text', text: `[an attachment that you can't read: ${nameOf(part)}]` };
  };
  return withParts(messages, (part) => {
    if (part.type === 'file') return named(part);
    if (part.type !== 'tool-result' || part.output.type !== 'content') return part;
    return { ...part, output: { ...part.output, value: part.output.value.map(named) } };
  });
}

/** Without reasoning, and without what a provider has signed or keeps under an id of its own. */
export function withoutReasoning(messages: readonly ModelMessage[]): ModelMessage[] {
  return withParts(messages, (part) => {
    const { providerOptions: _, ...plain } = part as MessagePart & { providerOptions?: unknown };
    return /^(reasoning|custom)/.test(part.type) ? undefined : plain;
  });
}

/** Calls and results as text, which any model takes, whatever its tools are now. */
export function withCallsAsText(messages: readonly ModelMessage[]): ModelMessage[] {
  return joined(
    messages.map((message): ModelMessage => {
      if (!partsOf(message).some(({ type }) => type.startsWith('tool-'))) return message;
      return { role: message.role === 'tool' ? 'user' : 'assistant', content: textOf(message) };
    }),
  );
}

/** Some endpoints refuse two messages in a row from the same side. */
export function joined(
  messages: readonly ModelMessage[],
  roles: readonly string[] = ['assistant', 'user'],
): ModelMessage[] {
  const result: ModelMessage[] = [];
  for (const message of messages) {
    const last = result.at(-1);
    if (last?.role !== message.role || !roles.includes(last.role)) result.push(message);
    else {
      const content = [...partsOf(last), ...partsOf(message)];
      result.splice(-1, 1, { ...last, content } as ModelMessage);
    }
  }
  return result;
}

/** All that a message says, but for its reasoning. */
export function textOf(message: ModelMessage): string {
  return partsOf(message).map(textOfPart).filter(Boolean).join('\n');
}

function textOfPart(part: MessagePart): string {
  switch (part.type) {
    case 'text':
      return part.text;
    case 'file':
      return `[an attachment: ${nameOf(part)}]`;
    case 'tool-call':
      return `[The tool ${part.toolName} was called with ${JSON.stringify(part.input)}]`;
    case 'tool-result':
      return `<result of="${part.toolName}"${hasFailed(part) ? ' failed' : ''}>\n${textOfOutput(part.output)}\n</result>`;
    default:
      return '';
  }
}

export function hasFailed({ output }: ToolResultPart): boolean {
  return output.type.startsWith('error') || output.type === 'execution-denied';
}

export function textOfOutput(output: ToolOutput): string {
  if (output.type === 'execution-denied') return output.reason ?? 'It was not allowed.';
  if (output.type === 'content') {
    const texts = output.value.map((it) => ('text' in it ? it.text : `[${nameOf(it)}]`));
    return texts.join('\n');
  }
  return typeof output.value === 'string' ? output.value : JSON.stringify(output.value);
}

function nameOf(file: object): string {
  const { filename = 'a file', mediaType } = file as { filename?: string; mediaType?: string };
  return mediaType ? `${filename}, ${mediaType}` : filename;
}
