import type { UserModelMessage } from 'ai';
import type { ContentBlock } from 'nestjs-acp';

/** The bytes in a block. */
export interface Attachment {
  base64: string;
  mediaType: string;
  filename?: string;
}

export function userMessage(blocks: readonly ContentBlock[]): UserModelMessage {
  if (!blocks.some(attachmentOf)) {
    // Providers refuse an empty message, and it would stay in the conversation.
    const text = blocks.map(textOfBlock).join('\n');
    return { role: 'user', content: text.trim() ? text : '[An empty message.]' };
  }
  const content = blocks.map((block) => {
    const { base64, ...file } = attachmentOf(block) ?? {};
    if (base64 === undefined) return { type: 'text' as const, text: textOfBlock(block) };
    // The AI SDK would download a string that reads as a URL, which base64 never does.
    return { type: 'file' as const, data: base64, ...(file as Omit<Attachment, 'base64'>) };
  });
  return { role: 'user', content };
}

/** Nothing for an empty or unreadable file, which providers refuse. `textOfBlock` stands in for it. */
export function attachmentOf(block: ContentBlock): Attachment | undefined {
  if (block.type === 'image' || block.type === 'audio') {
    const base64 = standardBase64(block.data);
    return base64 ? { base64, mediaType: block.mimeType } : undefined;
  }
  if (block.type !== 'resource' || 'text' in block.resource) return undefined;
  const { blob, mimeType, uri } = block.resource;
  const base64 = standardBase64(blob);
  if (!base64) return undefined;
  const mediaType = mimeType ?? 'application/octet-stream';
  return { base64, mediaType, filename: uri.slice(uri.lastIndexOf('/') + 1) || undefined };
}

export function textOfBlock(block: ContentBlock): string {
  if (block.type === 'text') return block.text;
  if (block.type === 'resource_link') return `[${block.name}](${block.uri})`;
  if (block.type !== 'resource') return `[${block.type}${block.data ? flawOf(block.data) : ''}]`;
  const { resource } = block;
  return 'text' in resource
    ? `<attachment uri=${JSON.stringify(resource.uri)}>\n${resource.text}\n</attachment>`
    : `[a binary attachment: ${resource.uri}${flawOf(resource.blob)}]`;
}

function flawOf(data: string): string {
  const base64 = standardBase64(data);
  if (base64 === undefined) return ' (unreadable, because its data is not valid base64)';
  return base64 ? '' : ' (empty)';
}

/**
 * Also takes line breaks, missing padding, the URL-safe alphabet and a data URL. Anything else gives
 * nothing, where `Buffer.from` would skip what it can't read, and give an empty or corrupt file.
 */
export function standardBase64(data = ''): string | undefined {
  const text = data.replace(/^data:[^,]*;base64,/, '').replaceAll(/\s+/g, '');
  const digits = text.slice(0, text.endsWith('==') ? -2 : text.endsWith('=') ? -1 : undefined);
  if (/[^\w+/-]/.test(digits) || digits.length % 4 === 1) return undefined;
  const isStandard = text.length % 4 === 0 && !/[_-]/.test(digits);
  return isStandard ? text : Buffer.from(digits, 'base64').toString('base64');
}

/** A file that the model made. */
export function blockOfFile({ base64: data, mediaType: mimeType }: Attachment): ContentBlock {
  if (mimeType.startsWith('image/')) return { type: 'image', data, mimeType };
  if (mimeType.startsWith('audio/')) return { type: 'audio', data, mimeType };
  return { type: 'resource', resource: { uri: 'attachment:file', mimeType, blob: data } };
}

export function linkTo({ url, title }: { url: string; title?: string }): ContentBlock {
  return { type: 'resource_link', uri: url, name: title || url };
}
