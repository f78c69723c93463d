import type { Observer } from 'rxjs';
import type { EndItem } from '../../agent/api/prompt-context.js';
import type { Question } from '../../agent/core/queue.js';
import { identified, type SessionHandle } from '../../agent/wire/direct/session-handle.js';
import type { AcpSessionUpdate } from './acp-sessions.types.js';
import { publicQuestion } from './answers.js';

/** Gives `observer` a session's updates past `position`, until the function that this gives is called. */
export function watchUpdates(
  session: SessionHandle,
  position: number | undefined,
  observer: Observer<AcpSessionUpdate>,
): () => void {
  let open: string[] = [];
  // Once it is stored, so that any replica can take its answer.
  const tell = async (question: Question): Promise<void> => {
    await session.stored();
    if (open.includes(question.id))
      observer.next({ sessionUpdate: 'question', question: publicQuestion(question) });
  };
  const show = (questions = session.snapshot().queue.running?.questions ?? []): void => {
    const before = open;
    open = questions.map(({ id }) => id);
    for (const questionId of before.filter((id) => !open.includes(id)))
      observer.next({ sessionUpdate: 'question_closed', questionId });
    for (const question of questions.filter(({ id }) => !before.includes(id))) void tell(question);
  };
  return session.watch({
    position,
    onEvent(event) {
      if ('update' in event) observer.next(identified(event));
      if (!('end' in event)) return;
      show([]);
      observer.next(endUpdate(event));
    },
    onStatus: () => show(),
    onEnd: () => observer.complete(),
  });
}

function endUpdate({ end }: EndItem): AcpSessionUpdate {
  const outcome =
    'error' in end ? { stopReason: 'error', error: end.error } : { stopReason: end.stopReason };
  return { sessionUpdate: 'turn_end', ...outcome, ...(end.usage && { usage: end.usage }) };
}
