import { setImmediate as nextTurn } from 'node:timers/promises';
import type { ModelPart } from './model.js';

type Delta = Extract<ModelPart, { delta: string }>;

/** This many parts in one turn of the event loop are a burst. No model writes that fast. */
const BURST = 32;
const PARTS_PER_TURN = 1000;

/**
 * A provider's stream, with the text of a burst merged. The AI SDK takes a dozen steps for each part
 * and never yields to the event loop, so a long answer that came at once would stall every session.
 */
export function pacedStream(
  source: ReadableStream<ModelPart>,
  onPart: (part: ModelPart) => void,
): ReadableStream<ModelPart> {
  const reader = source.getReader();
  let count = 0;
  let held: Delta | undefined;
  let output: ReadableStreamDefaultController<ModelPart>;
  const flush = (): void => {
    if (held) output.enqueue(held);
    held = undefined;
  };
  const endBurst = (): void => {
    count = 0;
    flush();
  };
  return new ReadableStream<ModelPart>({
    start: (controller) => void (output = controller),
    async pull() {
      try {
        for (;;) {
          if (count >= PARTS_PER_TURN) await nextTurn();
          const { done, value: part } = await reader.read();
          if (++count === BURST / 2) setImmediate(endBurst);
          const isText = !done && count > BURST && 'delta' in part && !part.providerMetadata;
          if (isText && held?.type === part.type && held.id === part.id) {
            held.delta += part.delta;
            continue;
          }
          flush();
          if (done) return output.close();
          onPart(part);
          if (!isText) return output.enqueue(part);
          held = { ...part };
        }
      } catch (error) {
        held = undefined;
        throw error;
      }
    },
    cancel(reason) {
      held = undefined;
      return reader.cancel(reason);
    },
  });
}
