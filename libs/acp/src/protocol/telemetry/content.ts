import type * as Acp from '@agentclientprotocol/sdk';

/** Exporters drop a batch that is too large, with every other span in it. */
const LONGEST_TEXT = 16_384;

/** A prompt as `gen_ai.input.messages`. Of what isn't text, only the type is kept. */
export function inputMessages(prompt: readonly Acp.ContentBlock[]): string {
  let room = LONGEST_TEXT;
  const parts = prompt.slice(0, 100).map((block) => {
    if (block.type !== 'text') return { type: block.type };
    const content = String(block.text).slice(0, room);
    room -= content.length;
    return { type: 'text', content };
  });
  return JSON.stringify([{ role: 'user', parts }]);
}

/** An agent's text as `gen_ai.output.messages`. */
export function outputMessages(text: string, stopReason: string): string {
  const parts = [{ type: 'text', content: text.slice(0, LONGEST_TEXT) }];
  return JSON.stringify([{ role: 'assistant', parts, finish_reason: stopReason }]);
}

/** A tool call's input or output, which has been on the wire, and so is JSON. */
export function toolValue(value: unknown): string | undefined {
  return value == null ? undefined : JSON.stringify(value)?.slice(0, LONGEST_TEXT);
}
