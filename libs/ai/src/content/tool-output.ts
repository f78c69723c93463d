import type { ToolResultPart } from 'ai';
import type { Attachment } from './blocks.js';

/** A tool's result, as the model gets it. */
export type ToolOutput = ToolResultPart['output'];
export type OutputPart = Extract<ToolOutput, { type: 'content' }>['value'][number];

/** A file in a result. The AI SDK 7 has one kind of part for these, and warns of the older kinds. */
export function outputPartOf({ base64: data, ...file }: Attachment, major: number): OutputPart {
  if (major >= 7) return { type: 'file', ...file, data: { type: 'data', data } } as never;
  const type = file.mediaType.startsWith('image/') ? 'image-data' : 'file-data';
  return { type, ...file, data };
}

/** The file that a part of either major holds. */
export function attachmentIn(part: object): Attachment | undefined {
  const { data, mediaType } = part as { data?: unknown; mediaType?: string };
  const bytes =
    data instanceof Uint8Array ? data : ((Object(data) as { data?: unknown }).data ?? data);
  if (mediaType === undefined) return undefined;
  if (typeof bytes === 'string') return { base64: bytes, mediaType };
  if (!(bytes instanceof Uint8Array)) return undefined;
  return { base64: Buffer.from(bytes).toString('base64'), mediaType };
}

export function errorOutput(value: string): ToolOutput {
  return { type: 'error-text', value };
}
