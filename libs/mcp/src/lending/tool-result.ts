import type { CallToolResult } from '@modelcontextprotocol/server';
import { sdk } from './sdk.js';

const RESULT_FIELDS = new Set(['content', 'structuredContent', 'isError', '_meta']);

/** What the AI SDK's `toModelOutput` gives. */
export type ModelOutput =
  | { type: 'content'; value: ModelOutputPart[] }
  | { type: 'text' | 'json' | 'error-text' | 'error-json'; value: unknown };

interface ModelOutputPart {
  text?: string;
  mediaType?: string;
  /** Base64. The AI SDK 7 wraps it. */
  data?: string | { data?: string | Uint8Array };
}

export function failure(text: string): CallToolResult {
  return { content: [{ type: 'text', text }], isError: true };
}

/** What `execute` gave, as MCP's result. */
export function resultOf(value: unknown): CallToolResult {
  if (isMcpResult(value)) return value;
  const text = typeof value === 'string' ? value : (JSON.stringify(value) ?? 'Done.');
  const content = [{ type: 'text' as const, text }];
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    return { content };
  }
  // Without structured content Gemini CLI makes its own from the text, and then demands an object.
  const isObject = typeof json === 'object' && json !== null && !Array.isArray(json);
  return { content, structuredContent: isObject ? json : { result: value } };
}

export function resultOfModelOutput(output: ModelOutput): CallToolResult {
  if (output.type === 'content') return { content: output.value.map(blockOf) };
  return { ...resultOf(output.value), isError: output.type.startsWith('error') };
}

function blockOf(part: ModelOutputPart): CallToolResult['content'][number] {
  const { text, mediaType: mimeType = '' } = part;
  const bytes = typeof part.data === 'object' ? part.data.data : part.data;
  if (bytes === undefined) return { type: 'text', text: text ?? JSON.stringify(part) };
  const data = typeof bytes === 'string' ? bytes : Buffer.from(bytes).toString('base64');
  if (mimeType.startsWith('image/')) return { type: 'image', data, mimeType };
  if (mimeType.startsWith('audio/')) return { type: 'audio', data, mimeType };
  return { type: 'resource', resource: { uri: 'attachment:result', mimeType, blob: data } };
}

function isMcpResult(value: unknown): value is CallToolResult {
  const fields = Object(value) as Record<string, unknown>;
  return (
    Array.isArray(fields.content) &&
    Object.keys(fields).every((key) => RESULT_FIELDS.has(key)) &&
    sdk.isCallToolResult(value)
  );
}
