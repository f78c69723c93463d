import type { ContentBlock, McpToolResult } from 'nestjs-acp';
import { attachmentOf, textOfBlock } from '../content/blocks.js';
import { fairShare, isJsonOf, startOf } from '../content/text.js';

/** How many characters of one result are kept, for the model and the client alike. */
const LONGEST_TEXT = 100_000;
/** The same for the base64 of its files. */
const LARGEST_FILES = 5 * 1024 * 1024;

/** An MCP tool's result, within the limits. */
export interface BoundedResult {
  content: ContentBlock[];
  structuredContent?: unknown;
  /** All that it says, for the model. */
  text: string;
}

export function boundedResult({
  content,
  structuredContent,
  isError,
}: McpToolResult): BoundedResult {
  const texts = content.map(textOfBlock);
  // Many servers repeat their structured content as text, as MCP advises.
  const isRepeated = texts.some((text) => isJsonOf(text, structuredContent));
  const json = JSON.stringify(structuredContent) ?? '';
  const parts = [texts.join('\n'), isRepeated ? '' : json].filter(Boolean);
  const share = fairShare(
    parts.map(({ length }) => length),
    LONGEST_TEXT,
  );
  const text =
    parts.map((part) => startOf(part, share)).join('\n') || (isError ? 'It failed.' : 'Done.');

  let room = LARGEST_FILES;
  const files = content.filter((block) => {
    const size = attachmentOf(block)?.base64.length ?? Infinity;
    return size <= room && (room -= size) >= 0;
  });
  const others = content.filter((block) => !files.includes(block));
  const isWhole = JSON.stringify(others).length <= LONGEST_TEXT;
  return {
    content: isWhole ? content : [{ type: 'text', text }, ...files],
    structuredContent: json.length <= LONGEST_TEXT ? structuredContent : undefined,
    text,
  };
}
