// A user's message as a page has it, and as the agent does.
import { isUtf8 } from 'node:buffer';
import { BadRequestException } from '@nestjs/common';
import type { FileUIPart, TextUIPart } from 'ai';
import type { ContentBlock } from 'nestjs-acp';
import { attachmentOf, standardBase64, textOfBlock } from '../content/blocks.js';

/** In the `_meta` of a block that a page sent: the file's name, or `null` if it had none. */
const FILENAME = 'nestjs-acp/filename';
const TEXT_TYPE = /^text\/|^application\/(.+\+)?(json|xml|yaml)\b/;

/** A file at a web address becomes a link. Nothing is downloaded. */
export function blockOfPart(part: TextUIPart | FileUIPart): ContentBlock {
  if (part.type === 'text') return { type: 'text', text: part.text };
  const { url, filename } = part;
  // A browser gives no type for a file whose extension it doesn't know.
  const mimeType = part.mediaType || 'application/octet-stream';
  const _meta = { [FILENAME]: filename ?? null };
  if (/^https?:\/\//i.test(url))
    return { type: 'resource_link', uri: url, name: filename ?? url, mimeType, _meta };
  const data = /^data:[^,]*;base64,/.test(url) ? standardBase64(url) : undefined;
  if (data === undefined) {
    const file = filename === undefined ? 'A file' : `The file ${JSON.stringify(filename)}`;
    throw new BadRequestException(`${file} needs a data URL in base64, or a web address`);
  }
  if (mimeType.startsWith('image/')) return { type: 'image', data, mimeType, _meta };
  if (mimeType.startsWith('audio/')) return { type: 'audio', data, mimeType, _meta };
  // Providers take few types of files, and any text.
  const bytes = TEXT_TYPE.test(mimeType) ? Buffer.from(data, 'base64') : undefined;
  const content = bytes && isUtf8(bytes) ? { text: bytes.toString() } : { blob: data };
  const uri = `attachment:///${filename ?? ''}`;
  return { type: 'resource', resource: { uri, mimeType, ...content }, _meta };
}

export function partOfBlock(block: ContentBlock): TextUIPart | FileUIPart {
  const named = block._meta?.[FILENAME];
  const file = (mediaType: string, url: string, other?: string): FileUIPart => {
    const filename = named === undefined ? other : named;
    return { type: 'file', mediaType, url, ...(typeof filename === 'string' && { filename }) };
  };
  const inline = (type: string, base64: string, name?: string): FileUIPart =>
    file(type, `data:${type};base64,${base64}`, name);
  const attachment = attachmentOf(block);
  if (attachment) return inline(attachment.mediaType, attachment.base64, attachment.filename);
  if (block.type === 'resource' && 'text' in block.resource) {
    const { mimeType, text, uri } = block.resource;
    return inline(mimeType ?? 'text/plain', Buffer.from(text).toString('base64'), uri);
  }
  // Other clients link to what only they can open.
  if (block.type === 'resource_link' && named !== undefined)
    return file(block.mimeType ?? '', block.uri);
  return { type: 'text', text: textOfBlock(block) };
}
