// On A2A 0.3's REST and gRPC, the SDK drops an artifact update's `append` flag, so that every chunk
// would replace the ones before it. It keeps the update's metadata, so the flag crosses in there.
import type { StreamResponse } from '@a2a-js/sdk';
import { isEventStream, rewriteEvents } from './rewrite.js';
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
  const mark = (json: unknown): unknown => {
    const event = json as Record<string, Update | undefined> | null;
    markAppend(event?.artifactUpdate ?? event?.artifact_update);
    return event;
  };
  return async (input, init) => {
    const response = await get(input, init);
    return isEventStream(response) && response.ok ? rewriteEvents(sdk, response, mark) : response;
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
