import { randomBytes } from 'node:crypto';
import type { PromptContext } from 'nestjs-acp';
import { turnInternals } from '#internal';

const RESOURCE = Symbol('Tool call ids');
/** An endpoint that counts its ids from the start does so in every answer, so a short look finds it. */
const ENTRIES_READ = 200;

/** The model's id for a call, unless the session has used it: clients need one that is unique. */
export async function uniqueCallId(turn: PromptContext, wanted: string): Promise<string> {
  const used = await turn.session.resource(RESOURCE, () => recentIds(turn));
  const id = wanted && !used.has(wanted) ? wanted : `${wanted}~${randomBytes(6).toString('hex')}`;
  used.add(wanted);
  return id;
}

async function recentIds(turn: PromptContext): Promise<Set<string>> {
  const ids = new Set<string>();
  for await (const entry of turnInternals(turn).history({ last: ENTRIES_READ })) {
    if ('update' in entry && 'toolCallId' in entry.update) {
      ids.add(entry.update.toolCallId.split('~', 1)[0]!);
    }
  }
  return ids;
}
