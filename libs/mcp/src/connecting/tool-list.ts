// The SDK refuses a whole list for one tool that breaks the protocol's schema, so lists are read here.
import type { Client } from '@modelcontextprotocol/client';
import type { McpTool } from 'nestjs-acp';
import { z } from 'zod';
import { LARGEST_MESSAGE, TOO_LARGE } from './size-limit.js';

const MOST_PAGES = 1000;

export type ListedTool = Omit<McpTool, 'server' | 'call'>;

const text = z.string().optional().catch(undefined);
const pageSchema = z.object({ tools: z.array(z.unknown()), nextCursor: text });
const toolSchema = z.object({
  name: z.string().min(1),
  title: text,
  description: text,
  inputSchema: z
    .looseObject({
      type: z
        .unknown()
        .optional()
        .refine((type) => [type ?? 'object'].flat().includes('object')),
      properties: z.record(z.string(), z.unknown()).optional().catch(undefined),
      required: z.array(z.string()).optional().catch(undefined),
    })
    .nullish(),
  annotations: z
    .looseObject({ title: text, readOnlyHint: z.unknown().optional() })
    .optional()
    .catch(undefined),
});

/** Every entry of a server's list of tools, as it came. */
export async function fetchEntries(client: Client): Promise<unknown[]> {
  if (!client.getServerCapabilities()?.tools) return [];
  const pages: unknown[][] = [];
  const cursors = new Set<string | undefined>();
  let cursor: string | undefined;
  let size = 0;
  // Some servers end with an empty cursor, or repeat their last.
  while (!cursors.has(cursor)) {
    if (cursors.add(cursor).size > MOST_PAGES)
      throw new Error(`it lists its tools on more than ${MOST_PAGES} pages`);
    const page = await client.request({ method: 'tools/list', params: { cursor } }, pageSchema);
    if ((size += JSON.stringify(page.tools).length) > LARGEST_MESSAGE) throw new Error(TOO_LARGE);
    pages.push(page.tools);
    cursor = page.nextCursor || undefined;
  }
  return pages.flat();
}

/** The tools that can be called, each once, and the names of the entries that can't. */
export function readEntries(entries: unknown[]): { tools: ListedTool[]; unusable: unknown[] } {
  const tools = new Map<string, ListedTool>();
  const unusable: unknown[] = [];
  for (const entry of entries) {
    const { data } = toolSchema.safeParse(entry);
    if (!data) unusable.push(Object(entry).name);
    else if (!tools.has(data.name)) tools.set(data.name, toolOf(data));
  }
  return { tools: [...tools.values()], unusable };
}

function toolOf(entry: z.infer<typeof toolSchema>): ListedTool {
  const { name, title, description, inputSchema, annotations } = entry;
  const keywords = Object.entries(inputSchema ?? {}).filter(([, value]) => value !== undefined);
  return {
    name,
    title: title ?? annotations?.title,
    description,
    inputSchema: { ...Object.fromEntries(keywords), type: 'object' },
    isReadOnly: annotations?.readOnlyHint === true && !annotations.destructiveHint,
  };
}
