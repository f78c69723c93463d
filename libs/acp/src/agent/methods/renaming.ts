import { invalidParams } from '../../protocol/errors.js';
import type { Method } from './method.js';
import { openNamed } from './named-session.js';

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
  isServed: ({ host }) => host.backend.archive !== undefined,

  prepare({ params: { title } }) {
    if (typeof title !== 'string' || normalized(title) === '') {
      throw invalidParams('the title must be a text that is not empty');
    }
  },

  async run(call) {
    const session = (call.session = await openNamed(call, call.params.sessionId));
    const { data } = session;
    const title = normalized(call.params.title);
    const before = { title: data.title, isRenamed: data.isRenamed, latest: data.latest };
    const update = { sessionUpdate: 'session_info_update', title } as const;
    data.isRenamed = true;
    data.note(update);
    try {
      await call.save();
    } catch (error) {
      Object.assign(data, before);
      throw error;
    }
    session.output.tell(update);
    return { title };
  },

  finish: (_call, result) => result,
};
