import { invalidParams } from '../../protocol/errors.js';
import { RequestError } from '../../protocol/sdk.js';
import type { Method } from './method.js';

const LONGEST_TITLE = 256;

export interface SetTitleRequest {
  sessionId: string;
  title: string;
}

/** One line, cut between characters. */
function normalized(title: string): string {
  const line = title
    .trim()
    .slice(0, 4 * LONGEST_TITLE)
    .replaceAll(/[\s\p{Cc}\p{Cs}]+/gu, ' ');
  return Array.from(line).slice(0, LONGEST_TITLE).join('').trim();
}

export const setTitle: Method<SetTitleRequest> = {
  isServed: ({ host }, method) => host.backend.serves(method),

  prepare({ params: { title } }) {
    if (typeof title !== 'string' || normalized(title) === '') {
      throw invalidParams('the title must be a text that is not empty');
    }
  },

  async run(call) {
    const { host, agent, sessionOwner: owner } = call.caller;
    const { sessionId } = call.params;
    const session = await host.backend.find({ agent: agent.name, owner }, sessionId);
    if (!session) throw RequestError.sessionNotFound(sessionId);
    call.take(session);
    call.throwIfAborted();
    const title = normalized(call.params.title);
    await session.rename(title);
    return { title };
  },

  finish: (_call, result) => result,
};
