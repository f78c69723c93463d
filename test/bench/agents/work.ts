// What all three agents do: `stream N` sends N chunks, and any other prompt is answered with its length.
export const CHUNK = 'x'.repeat(32);
/** About 30 chunks a second, as a model writes. */
export const CHUNK_PAUSE_MS = 33;

export const chunksIn = (text) => (text.startsWith('stream ') ? Number(text.slice(7)) : 0);
export const answerTo = (text) => `Length: ${text.length}`;
export const chunkOf = (text) => ({
  sessionUpdate: 'agent_message_chunk',
  content: { type: 'text', text },
});
