// What providers demand of a conversation, and their packages don't see to.
import type { FilePart, ModelMessage, ToolModelMessage } from 'ai';
import type { Attachment } from '../content/blocks.js';
import { withFilesNamed } from '../content/messages.js';
import { attachmentIn } from '../content/tool-output.js';
import { isClaude, type ModelName } from './model.js';

const COMMON_IMAGE = /^image\/(jpe?g|png|gif|webp|\*)$/i;
/** Anthropic measures an image as base64. */
const LARGEST_CLAUDE_IMAGE = 5 * 1024 * 1024;

/** The messages in a form that this model takes. */
export function messagesFor(model: ModelName, messages: readonly ModelMessage[]): ModelMessage[] {
  const readable = withFilesNamed(messages, (file) => isUnreadable(model, file));
  // A tool's result in the Chat Completions API is text, so a file in it would be sent as base64 text.
  const takesOnlyTextResults = model.provider.endsWith('.chat');
  return (takesOnlyTextResults ? withImagesApart(readable) : readable).map(withSignatures);
}

/** Whether `messagesFor` leaves a file out. */
export function hasUnreadable(model: ModelName, messages: readonly ModelMessage[]): boolean {
  let has = false;
  withFilesNamed(messages, (file) => (has ||= isUnreadable(model, file)));
  return has;
}

function isUnreadable(model: ModelName, { mediaType, base64 }: Attachment): boolean {
  if (!mediaType.startsWith('image/')) return false;
  if (isClaude(model) && base64.length > LARGEST_CLAUDE_IMAGE) return true;
  const takesOnlyCommon = isClaude(model) || /^(openai|azure)\./.test(model.provider);
  return takesOnlyCommon ? !COMMON_IMAGE.test(mediaType) : mediaType.startsWith('image/svg');
}

/** `@ai-sdk/openai-compatible` files Gemini's signature under its own name, and reads it from `google`. */
function withSignatures(message: ModelMessage): ModelMessage {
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

/** The results as text, and after each step's results their images, as a message of the user's. */
function withImagesApart(messages: readonly ModelMessage[]): ModelMessage[] {
  const images: FilePart[] = [];
  return messages.flatMap((message, index): ModelMessage[] => {
    const results = withTextResults(message, images);
    if (images.length === 0 || messages[index + 1]?.role === 'tool') return [results];
    const caption = { type: 'text' as const, text: 'The images in those results:' };
    return [results, { role: 'user', content: [caption, ...images.splice(0)] }];
  });
}

/** Names the files in a message's results, and puts the images among them into `images`. */
function withTextResults(message: ModelMessage, images: FilePart[]): ModelMessage {
  if (message.role !== 'tool') return message;
  const content = message.content.map((result): ToolModelMessage['content'][number] => {
    if (result.type !== 'tool-result' || result.output.type !== 'content') return result;
    const texts = result.output.value.map((part) => {
      const { base64, mediaType } = attachmentIn(part) ?? {};
      if (!base64 || !mediaType) return part.type === 'text' ? part.text : JSON.stringify(part);
      if (mediaType.startsWith('image/')) {
        images.push({ type: 'file', mediaType, data: base64 });
      }
      return `[a file of the type ${mediaType}]`;
    });
    return { ...result, output: { type: 'text', value: texts.join('\n') } };
  });
  return { ...message, content };
}
