import { ANSWER, journalNoteIn } from '../../agent/core/journal.js';
import { approvalUpdate } from '../../agent/core/open-questions.js';
import { identified, type SessionHandle } from '../../agent/wire/direct/session-handle.js';
import { rewindIn } from '../../protocol/extensions.js';
import { Transcript, type TranscriptEntry } from '../../protocol/transcript/index.js';

/** A session's conversation. `withRewound` keeps what was taken back in its place, and marks it. */
export async function readTranscript(
  session: SessionHandle,
  withRewound: boolean,
): Promise<TranscriptEntry[]> {
  const { rewound = [] } = session.snapshot().queue;
  const transcript = new Transcript();
  /** The indexes of the entries at which a rewound part begins or ends. */
  const edges: number[] = [];
  const positions = withRewound ? rewound.flat() : [];
  let at: string | undefined;
  for await (const event of session.history(0, { withRewound })) {
    while (event.position > (positions[edges.length] ?? Infinity))
      edges.push(transcript.entries.length);
    // In an old history, only prompts and ends have a time.
    if ('at' in event && event.at) at = new Date(event.at).toISOString();
    const answer = journalNoteIn(event)?.[ANSWER];
    const approval = answer && approvalUpdate(answer);
    if (approval && transcript.toolCall(approval.toolCallId)) transcript.apply(approval);
    else if ('end' in event) transcript.endTurn(event.end, at);
    else if ('update' in event && !(withRewound && rewindIn(event.update)))
      transcript.apply(identified(event), at);
  }
  let passed = 0;
  return transcript.entries.map((entry, index) => {
    while (index >= (edges[passed] ?? Infinity)) passed++;
    return passed % 2 === 1 ? { ...entry, rewound: true } : entry;
  });
}
