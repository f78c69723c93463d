import type { Acp } from 'nestjs-acp';
import { isNotFound } from '../exit.js';

/** What a write would do to the file that `read` gives. */
export async function previewOf(
  path: string,
  newText: string,
  read: () => Promise<string>,
): Promise<Acp.ToolCallContent[]> {
  const diff = { type: 'diff' as const, path, newText };
  try {
    return [{ ...diff, oldText: await read() }];
  } catch (error) {
    if (isNotFound(error)) return [diff];
    const text = `This replaces whatever the file holds, which can't be shown. ${(error as Error).message}`;
    return [{ type: 'content', content: { type: 'text', text } }, diff];
  }
}
