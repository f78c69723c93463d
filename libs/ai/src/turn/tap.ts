import type { TextStreamPart, ToolSet } from 'ai';

type Part = TextStreamPart<ToolSet>;

/**
 * Hands each part to `take` halfway through the AI SDK's streams. Their second half only records the
 * step, and costs as much for each part, so with `merges` it gets each run of text as one part.
 */
export function tap(
  take: (part: Part) => Promise<void> | void,
  merges: boolean,
): TransformStream<Part, Part> {
  let held: Extract<Part, { type: 'text-delta' | 'reasoning-delta' }> | undefined;
  return new TransformStream({
    async transform(part, output) {
      await take(part);
      const isText =
        (part.type === 'text-delta' || part.type === 'reasoning-delta') &&
        merges &&
        !part.providerMetadata;
      if (isText && held?.type === part.type && held.id === part.id)
        return void (held.text += part.text);
      if (held) output.enqueue(held);
      held = isText ? { ...part } : undefined;
      if (!isText) output.enqueue(part);
    },
    flush: (output) => held && output.enqueue(held),
  });
}
