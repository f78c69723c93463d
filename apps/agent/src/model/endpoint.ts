import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import type { LanguageModel } from 'ai';
import type { ModelSettings } from './model.settings.js';

/** The endpoint reported success, and sent something other than a stream of events. */
export class NoStreamError extends Error {
  constructor(
    readonly contentType: string,
    readonly body: string,
  ) {
    super('The answer is no event stream.');
  }
}

/** The model that the settings name. */
export function modelAt({ url, name, apiKey }: ModelSettings): LanguageModel {
  let asksForUsage = true;
  return createOpenAICompatible({
    name: 'model',
    baseURL: url.origin + url.pathname.replace(/\/chat\/completions\/?$/, ''),
    queryParams: Object.fromEntries(url.searchParams),
    apiKey,
    // Some endpoints count tokens only if asked to, and others refuse a field that they don't know.
    async fetch(address, init) {
      if (asksForUsage) {
        // As bytes, since parsing it would put more copies of every attachment on the heap.
        const rest = Buffer.from(init?.body as string).subarray(1);
        const body = Buffer.concat([
          Buffer.from('{"stream_options":{"include_usage":true},'),
          rest,
        ]);
        const response = await fetch(address, { ...init, body });
        if (!(await refusesUsage(response))) return streamed(response);
      }
      const response = await fetch(address, init);
      if (response.ok) asksForUsage = false;
      return streamed(response);
    },
  })(name);
}

async function refusesUsage(response: Response): Promise<boolean> {
  if (response.status !== 400 && response.status !== 422) return false;
  return /stream_options|include_usage/.test(await response.clone().text());
}

/** The AI SDK would read any other body as a stream with no events, and lose what it says. */
async function streamed(response: Response): Promise<Response> {
  const type = response.headers.get('content-type')?.split(';')[0] ?? 'no content type';
  if (!response.ok || type === 'text/event-stream') return response;
  // Some endpoints stream under another type.
  const reader = response.clone().body?.pipeThrough(new TextDecoderStream()).getReader();
  const start = (await reader?.read())?.value ?? '';
  reader?.cancel().catch(() => {});
  if (/^\s*(data|event|id|retry)?:/.test(start)) return response;
  throw new NoStreamError(type, await response.text());
}
