import type { ContentBlock } from 'nestjs-acp';

/** In the `_meta` of a text block: the data that the text shows. */
const DATA = 'nestjs-acp/data';

/**
 * A JSON value as content. An A2A caller gets it as a data part, and an editor as a code block.
 *
 * @example
 * await turn.sendMessage(dataBlock({ total: 42 }));
 */
export function dataBlock(value: NonNullable<unknown>): ContentBlock {
  const data: unknown = JSON.parse(JSON.stringify(value) ?? 'null');
  if (data === null) throw new TypeError('dataBlock() needs a JSON value other than null.');
  return { type: 'text', text: codeBlockOf(data), _meta: { [DATA]: data } };
}

export function dataIn(block: ContentBlock): unknown {
  return block._meta?.[DATA] ?? undefined;
}

/** ACP has no block for data. No line of JSON can start with a backtick and end the fence. */
export function codeBlockOf(data: unknown): string {
  return `\`\`\`json\n${JSON.stringify(data, null, 2)}\n\`\`\``;
}
