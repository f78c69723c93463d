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
    // The AI SDK would download a string that reads as a URL, from this host.
    return {
      type: 'file' as const,
      data: Buffer.from(base64, 'base64'),
      ...(file as Omit<Attachment, 'base64'>),
    };
  });
  return { role: 'user', content };
}

export function attachmentOf(block: ContentBlock): Attachment | undefined {
  if (block.type === 'image' || block.type === 'audio') {
    return block.data ? { base64: block.data, mediaType: block.mimeType } : undefined;
  }
  if (block.type !== 'resource' || 'text' in block.resource) return undefined;
  const { blob, mimeType, uri } = block.resource;
  const mediaType = mimeType ?? 'application/octet-stream';
  return { base64: blob, mediaType, filename: uri.slice(uri.lastIndexOf('/') + 1) || undefined };
}

export function textOfBlock(block: ContentBlock): string {
  if (block.type === 'text') return block.text;
  if (block.type === 'resource_link') return `[${block.name}](${block.uri})`;
  if (block.type !== 'resource') return `[${block.type}]`;
  const { resource } = block;
  return 'text' in resource
    ? `<attachment uri=${JSON.stringify(resource.uri)}>\n${resource.text}\n</attachment>`
    : `[a binary attachment: ${resource.uri}]`;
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
