import type * as Acp from '@agentclientprotocol/sdk';

/** Text, one content block, or several of either. */
export type Content = string | Acp.ContentBlock | readonly (string | Acp.ContentBlock)[];

function toBlock(content: string | Acp.ContentBlock): Acp.ContentBlock {
  return typeof content === 'string' ? { type: 'text', text: content } : content;
}

export function toBlocks(content: Content): Acp.ContentBlock[] {
  return [content].flat().map(toBlock);
}

/** Whether a value is a text block with nothing else, which needs no validation. */
export function isPlainText(block: unknown): block is Acp.TextContent {
  const { type, text } = Object(block) as Record<string, unknown>;
  return type === 'text' && typeof text === 'string' && Object.keys(block as object).length === 2;
}

/** The text blocks, one per line. */
export function textOf(blocks: readonly Acp.ContentBlock[]): string {
  if (blocks.length === 1 && blocks[0]!.type === 'text') return blocks[0]!.text;
  return blocks
    .filter((block) => block.type === 'text')
    .map((block) => block.text)
    .join('\n');
}

/** The prompt capability that each kind of block needs; text and links need none. */
export const CAPABILITY_OF_BLOCK: Partial<
  Record<Acp.ContentBlock['type'], 'image' | 'audio' | 'embeddedContext'>
> = { image: 'image', audio: 'audio', resource: 'embeddedContext' };
