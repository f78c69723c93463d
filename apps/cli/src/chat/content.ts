import type { Acp } from 'nestjs-acp';

/** A content block as a terminal can show it. */
export function textOf(block: Acp.ContentBlock): string {
  if (block.type === 'text') return block.text;
  if (block.type === 'resource_link') return `[${block.name}](${block.uri})`;
  if (block.type !== 'resource') return `[${block.type}]`;
  return 'text' in block.resource ? block.resource.text : `[${block.resource.uri}]`;
}
