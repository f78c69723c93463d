import { handled } from '#portable';
import type { Sdk } from './sdk.js';

export function isEventStream({ headers }: Response): boolean {
  return headers.get('content-type')?.startsWith('text/event-stream') ?? false;
}

/** The same event stream with each event's JSON changed. `undefined` leaves an event out. */
export function rewriteEvents(
  sdk: Sdk,
  response: Response,
  change: (json: unknown) => unknown,
): Response {
  async function* events(): AsyncGenerator<Uint8Array> {
    for await (const { type, data } of sdk.parseSseStream(response)) {
      // Keep-alives and end marks, such as `ping` and `[DONE]`.
      if (type !== 'error' && !data.trimStart().startsWith('{')) continue;
      const changed = change(JSON.parse(data));
      if (changed) yield Buffer.from(`event: ${type}\ndata: ${JSON.stringify(changed)}\n\n`);
    }
  }
  const source = events();
  // Given the generator itself, `Response` throws an uncaught error if it ends after a cancel.
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const next = await source.next();
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
    cancel: () => void handled(source.return(undefined)),
  });
  return new Response(body, response);
}
