import { noop, untilAborted } from '#portable';

/** Reads a stream until it ends or the signal aborts, even if its source pays the signal no heed. */
export async function readStream<T>(
  source: ReadableStream<T> | AsyncIterable<T>,
  signal: AbortSignal,
  take: (chunk: T) => Promise<void> | void,
): Promise<void> {
  const reader = (
    source instanceof ReadableStream ? source : ReadableStream.from(source)
  ).getReader();
  const cancel = (): void => void reader.cancel(signal.reason).catch(noop);
  const read = async (): Promise<void> => {
    for (
      let next = await reader.read();
      !next.done && !signal.aborted;
      next = await reader.read()
    ) {
      await take(next.value as T);
    }
  };
  try {
    await untilAborted(read(), signal);
  } finally {
    cancel();
  }
}
