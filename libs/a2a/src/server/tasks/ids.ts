// Ids are derived, so any replica finds a task in the store, and a retried message finds its task.
import { createHash } from 'node:crypto';
import type { Message, Part } from '@a2a-js/sdk';
import { isObject } from '#portable';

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

/** The turn that a message starts. Other content under the same `messageId` is another turn. */
export function turnOf(message: Message): string {
  const { messageId, parts, metadata, referenceTaskIds, extensions } = message;
  const suffix = `~${digest(parts.map(jsonOf), metadata, referenceTaskIds, extensions)}`;
  return (isUsableId(messageId + suffix) ? messageId : digest(messageId)) + suffix;
}

/** The turn of a message in a history of format 2, which names it by its id alone. */
export function formerTurnOf({ messageId }: Message): string {
  return isUsableId(messageId) ? messageId : digest(messageId);
}

/** The `messageId` that a turn's id was made from. */
export function messageIdOf(turn: string): string {
  return turn.replace(/~[\da-f]{32}$/, '');
}

/** The context of a message that names none. */
export function contextOf(owner: string, seed: string): string {
  return digest(owner, seed);
}

export function areSameParts(a: readonly Part[], b: readonly Part[]): boolean {
  return digest(a.map(jsonOf)) === digest(b.map(jsonOf));
}

function jsonOf({ content, filename, mediaType, metadata }: Part): unknown {
  const value: unknown =
    content?.$case === 'raw' ? Buffer.from(content.value).toString('base64') : content?.value;
  return [content?.$case, value, filename, mediaType, metadata];
}

function digest(...values: unknown[]): string {
  return createHash('sha256').update(JSON.stringify(values, inOrder)).digest('hex').slice(0, 32);
}

/** Some languages write an object's keys in another order each time. */
function inOrder(_key: string, value: unknown): unknown {
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}
