import type { UnderlyingSource } from 'node:stream/web';
import type { UIMessageChunk } from 'ai';

/** A stream of the chunks that `batches` gives. It reads them only as it is read itself. */
export function chunkStream(
  batches: AsyncIterator<UIMessageChunk[]>,
  onCancel: () => void,
): ReadableStream<UIMessageChunk> {
  let isCancelled = false;
  const source: UnderlyingSource<UIMessageChunk> = {
    async pull(controller) {
      let next = await batches.next();
      while (!next.done && next.value.length === 0 && !isCancelled) next = await batches.next();
      if (isCancelled) return;
      if (next.done) return controller.close();
      for (const chunk of next.value) controller.enqueue(chunk);
    },
    cancel() {
      isCancelled = true;
      onCancel();
    },
  };
  return new ReadableStream(source, { highWaterMark: 0 });
}
