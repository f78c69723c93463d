const MOST_QUESTIONS = 10_000;

export const MAY_BE_LATE =
  'The question before this one was answered elsewhere, so that may have been meant for it. ' +
  'Answer this one in a new message.';

/**
 * Once an editor or the app has answered a task's question, a caller's next answer may be meant for
 * that one. So the first is turned back with the new question, and only another message counts.
 */
export class LateAnswers {
  /** By question: the message that was turned back. Another replica may turn one more back. */
  private readonly turnedBack = new Map<string, string>();

  mayBeLate(question: string, message: string): boolean {
    const { turnedBack } = this;
    if (turnedBack.has(question)) return turnedBack.get(question) === message;
    turnedBack.set(question, message);
    const [oldest = ''] = turnedBack.keys();
    if (turnedBack.size > MOST_QUESTIONS) turnedBack.delete(oldest);
    return true;
  }
}
