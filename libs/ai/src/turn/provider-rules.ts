// What providers demand of a conversation and their packages don't see to. Applying a rule twice
// changes nothing, since the AI SDK 7 carries one step's messages on to the next.
import type { FilePart, LanguageModel, ModelMessage, ToolModelMessage } from 'ai';
import { attachmentIn } from '../content/tool-output.js';

/** `@ai-sdk/openai-compatible` files Gemini's signature under its own name, and reads it from `google`. */
export function withSignatures(message: ModelMessage): ModelMessage {
  if (message.role !== 'assistant' || typeof message.content === 'string') return message;
  const content = message.content.map((part) => {
    if (part.type !== 'tool-call' || !part.providerOptions || part.providerOptions.google)
      return part;
    const { thoughtSignature } =
      Object.values(part.providerOptions).find((it) => it.thoughtSignature) ?? {};
    if (!thoughtSignature) return part;
    return { ...part, providerOptions: { ...part.providerOptions, google: { thoughtSignature } } };
  });
  return { ...message, content };
}

/** A tool's result in the Chat Completions API is text, so a file in it would be sent as base64 text. */
export function takesOnlyTextResults(model: LanguageModel): boolean {
  return typeof model !== 'string' && model.provider.endsWith('.chat');
}

/** The results as text, and after each step's results their images, as a message of the user's. */
export function withImagesApart(messages: readonly ModelMessage[]): ModelMessage[] {
  const images: FilePart[] = [];
  return messages.flatMap((message, index): ModelMessage[] => {
    const results = withTextResults(message, images);
    if (images.length === 0 || messages[index + 1]?.role === 'tool') return [results];
    const caption = { type: 'text' as const, text: 'The images in those results:' };
    return [results, { role: 'user', content: [caption, ...images.splice(0)] }];
  });
}

/** Names the files in a message's results, and puts the images among them into `images`. */
export function withTextResults(message: ModelMessage, images: FilePart[] = []): ModelMessage {
  if (message.role !== 'tool') return message;
  const content = message.content.map((result): ToolModelMessage['content'][number] => {
    if (result.type !== 'tool-result' || result.output.type !== 'content') return result;
    const texts = result.output.value.map((part) => {
      const { base64, mediaType } = attachmentIn(part) ?? {};
      if (!base64 || !mediaType) return part.type === 'text' ? part.text : JSON.stringify(part);
      if (mediaType.startsWith('image/')) {
        images.push({ type: 'file', mediaType, data: Buffer.from(base64, 'base64') });
      }
      return `[a file of the type ${mediaType}]`;
    });
    return { ...result, output: { type: 'text', value: texts.join('\n') } };
  });
  return { ...message, content };
}

/** The types of the user's attachments. */
export function attachedTypes(messages: readonly ModelMessage[]): string[] {
  return messages.flatMap(({ role, content }) =>
    role === 'user' && typeof content !== 'string'
      ? content.flatMap((part) => (part.type === 'file' ? part.mediaType : []))
      : [],
  );
}

/** Names the attachments of these types in place of sending them. */
export function withoutTypes(message: ModelMessage, types: ReadonlySet<string>): ModelMessage {
  if (message.role !== 'user' || typeof message.content === 'string') return message;
  const content = message.content.map((part) => {
    if (part.type !== 'file' || !types.has(part.mediaType)) return part;
    const text = `[an attachment that you can't read: ${part.filename ?? 'a file'}, ${part.mediaType}]`;
    return { type: 'text' as const, text };
  });
  return { ...message, content };
}
