import { isUtf8 } from 'node:buffer';
import { unescape } from 'node:querystring';
import type { Part } from '@a2a-js/sdk';
import type { ContentBlock } from 'nestjs-acp';
import { invalidParams } from '#portable';
import { codeBlockOf } from './data-block.js';
import type { A2aPart } from './message.js';

const NOT_BASE64 = /[^\w+/=\s-]/;
const TEXT_TYPE = /^text\/|[/+](json|xml|yaml)\s*(;|$)/i;

/** What an ACP block is in A2A. */
export function partOfBlock(block: ContentBlock): A2aPart {
  switch (block.type) {
    case 'text':
      return block.text;
    case 'image':
      return { raw: decode(block.data), mediaType: block.mimeType, filename: nameOf(block.uri) };
    case 'audio':
      return { raw: decode(block.data), mediaType: block.mimeType };
    case 'resource_link':
      return { url: block.uri, mediaType: block.mimeType ?? '', filename: block.name };
    case 'resource': {
      const { resource } = block;
      const [raw, fallback] =
        'text' in resource
          ? [Buffer.from(resource.text), 'text/plain']
          : [decode(resource.blob), 'application/octet-stream'];
      return { raw, mediaType: resource.mimeType || fallback, filename: nameOf(resource.uri) };
    }
  }
}

/**
 * What an A2A part is in ACP. A part of a kind that is newer than the SDK arrives empty.
 * @param owner The id of the part's artifact or message.
 */
export function blockOfPart(part: Part, owner: string): ContentBlock | undefined {
  const { content, filename } = part;
  const mimeType = part.mediaType || undefined;
  switch (content?.$case) {
    case 'text':
      return { type: 'text', text: content.value };
    case 'data':
      return { type: 'text', text: codeBlockOf(content.value) };
    case 'url': {
      const name = filename || nameOf(content.value) || 'file';
      return { type: 'resource_link', uri: content.value, name, mimeType };
    }
    case 'raw': {
      // A URI can't hold a lone surrogate, and the round trip through bytes replaces it.
      const path = [owner, filename || 'file'].map((s) =>
        encodeURIComponent(Buffer.from(s).toString()),
      );
      return fileBlock(Buffer.from(content.value), `a2a:///${path.join('/')}`, mimeType);
    }
    default:
      return undefined;
  }
}

function fileBlock(bytes: Buffer, uri: string, mimeType: string | undefined): ContentBlock {
  if (mimeType && TEXT_TYPE.test(mimeType) && isUtf8(bytes) && !/^image\//i.test(mimeType)) {
    return { type: 'resource', resource: { uri, mimeType, text: bytes.toString() } };
  }
  const data = bytes.toString('base64');
  if (mimeType && /^image\//i.test(mimeType)) return { type: 'image', data, mimeType, uri };
  if (mimeType && /^audio\//i.test(mimeType)) return { type: 'audio', data, mimeType };
  return { type: 'resource', resource: { uri, mimeType, blob: data } };
}

/** `Buffer.from` would skip what isn't base64, such as a `data:` prefix, and give a corrupt file. */
function decode(data: string): Buffer {
  if (NOT_BASE64.test(data)) throw invalidParams("A file's data must be base64.");
  return Buffer.from(data, 'base64');
}

/** The last segment of a URI's path. The rest would show the agent the user's folders. */
function nameOf(uri: string | null | undefined): string {
  if (!uri || /^data:/i.test(uri)) return '';
  return unescape(uri.split(/[?#]/, 1)[0]!.split(/[/\\]/).at(-1)!);
}
