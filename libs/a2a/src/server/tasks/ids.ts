// Ids are derived, so any replica finds a task in the store, and a retried message finds its task.
import { createHash } from 'node:crypto';

/** Turns and sessions take ids up to this length. */
export const LONGEST_ID = 200;

/** A task is one turn of one session. */
export interface TaskKey {
  contextId: string;
  turn: string;
}

export function taskIdOf({ contextId, turn }: TaskKey): string {
  return [contextId, turn].map((id) => Buffer.from(id).toString('base64url')).join('.');
}

export function keyOfTask(id: string): TaskKey | undefined {
  const [contextId, turn] = id.split('.', 2).map((it) => Buffer.from(it, 'base64url').toString());
  const key = contextId && turn ? { contextId, turn } : undefined;
  return key && taskIdOf(key) === id ? key : undefined;
}

export function isUsableId(id: string): boolean {
  return id.length <= LONGEST_ID && !/[\p{Cc}\p{Cs}]/u.test(id);
}

/** The turn that a message starts. */
export function turnOf(messageId: string): string {
  return isUsableId(messageId) ? messageId : digest(messageId);
}

/** The context of a message that names none. */
export function contextOf(owner: string, messageId: string): string {
  return digest(owner, messageId);
}

function digest(...texts: string[]): string {
  return createHash('sha256').update(JSON.stringify(texts)).digest('hex').slice(0, 32);
}
