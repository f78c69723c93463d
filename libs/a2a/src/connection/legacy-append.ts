// On A2A 0.3's REST and gRPC, the SDK drops an artifact update's `append` flag, so that every chunk
// would replace the ones before it. It keeps the update's metadata, so the flag crosses in there.
import type { StreamResponse } from '@a2a-js/sdk';
import type { Sdk } from './sdk.js';
import type { A2aInterceptor } from './transport.js';

const KEY = 'nestjs-acp/append';

interface Update {
  append?: boolean;
  metadata?: Record<string, unknown>;
}

export function markAppend(update: Update | undefined): void {
  if (update?.append) update.metadata = { ...update.metadata, [KEY]: true };
}

/** Marks the updates in the event streams that `get` answers with. */
export function markingFetch(sdk: Sdk, get: typeof fetch): typeof fetch {
  async function* marked(response: Response): AsyncGenerator<Uint8Array> {
    for await (const { type, data } of sdk.parseSseStream(response)) {
      const event = JSON.parse(data) as Record<string, Update | undefined> | null;
      markAppend(event?.artifactUpdate ?? event?.artifact_update);
      yield Buffer.from(`event: ${type}\ndata: ${JSON.stringify(event)}\n\n`);
    }
  }
  return async (input, init) => {
    const response = await get(input, init);
    const isStream = response.headers.get('content-type')?.startsWith('text/event-stream');
    return isStream && response.ok ? new Response(marked(response), response) : response;
  };
}

/** Puts the flag back. As the last interceptor, it sees each event before the user's do. */
export const restoreAppend: A2aInterceptor = {
  after({ result }) {
    const payload = (result.value as StreamResponse | undefined)?.payload;
    if (payload?.$case !== 'artifactUpdate' || !payload.value.metadata?.[KEY]) return;
    const { [KEY]: _, ...metadata } = payload.value.metadata;
    payload.value.append = true;
    payload.value.metadata = Object.keys(metadata).length > 0 ? metadata : undefined;
  },
};
