import type { PromptContext } from 'nestjs-acp';
import { distinctCallId, modelCallId } from '../content/call-id.js';
import { noteIn } from '../memory/notes.js';

const RESOURCE = Symbol('Tool call ids');
const ENTRIES_READ = 200;
/** A shorter id may be a count, which some endpoints start anew in every answer. */
const SHORTEST_RANDOM = 16;

/** The model's id for a call, unless the session may have used it: clients need one that is unique. */
export async function uniqueCallId(turn: PromptContext, wanted: string): Promise<string> {
  const { used, areAll } = await turn.session.resource(RESOURCE, () => recentIds(turn));
  const isFree = !used.has(wanted) && wanted.length >= (areAll ? 1 : SHORTEST_RANDOM);
  used.add(wanted);
  return isFree ? wanted : distinctCallId(wanted);
}

/** A later attempt knows a call by its id, so no new one may get that of an earlier attempt's. */
export async function reserveCallIds(turn: PromptContext, ids: readonly string[]): Promise<void> {
  const { used } = await turn.session.resource(RESOURCE, () => recentIds(turn));
  for (const id of ids) used.add(id);
}

async function recentIds(turn: PromptContext): Promise<{ used: Set<string>; areAll: boolean }> {
  const used = new Set<string>();
  let count = 0;
  for await (const item of turn.history({ newestFirst: true })) {
    if (++count > ENTRIES_READ || noteIn(item)?.model === 'checkpoint')
      return { used, areAll: false };
    if ('update' in item && 'toolCallId' in item.update)
      used.add(modelCallId(item.update.toolCallId));
  }
  return { used, areAll: true };
}
