import type { ModelMessage } from 'ai';

type Part = { type: string; text?: string; data?: unknown; input?: unknown; output?: unknown };

/** A model reads an image as about a thousand tokens, whatever its size in bytes. */
const FILE_CHARACTERS = 4000;
/** A request is copied several times on its way, so the default memory holds only 12 MB of base64. */
const BASE64_PER_CHARACTER = 60;

/** How many characters of a model's memory these messages take. */
export function sizeOf(messages: readonly ModelMessage[]): number {
  return sum(messages, ({ content }) =>
    typeof content === 'string' ? content.length : sum<Part>(content, sizeOfPart),
  );
}

export function sizeOfPart({ type, text, data, input, output }: Part): number {
  if (text !== undefined) return text.length;
  if (data !== undefined) {
    const { length = 0 } = Object((Object(data) as Part).data ?? data) as { length?: number };
    return FILE_CHARACTERS + Math.ceil(length / BASE64_PER_CHARACTER);
  }
  if (type !== 'tool-result') return JSON.stringify(input ?? null).length;
  const { type: kind, value = '' } = output as { type: string; value?: unknown };
  if (kind === 'content') return sum(value as Part[], sizeOfPart);
  return (typeof value === 'string' ? value : JSON.stringify(value)).length;
}

function sum<T>(items: readonly T[], size: (item: T) => number): number {
  return items.reduce((total, item) => total + size(item), 0);
}
