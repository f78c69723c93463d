import { expect, it } from 'vitest';
import { checkField, storeProblem } from './check-store.js';
import { memoryStore } from './memory-store.js';

const without = (...names) =>
  Object.create(memoryStore(), Object.fromEntries(names.map((name) => [name, {}])));

it('accepts a whole store', () => expect(storeProblem(memoryStore())).toBeUndefined());

it.each([undefined, 'sessions.db', {}, memoryStore])('refuses what is no store (%#)', (value) => {
  expect(storeProblem(value)).toBe('Expected a session store, such as memoryStore()');
});

it('names every member that a store lacks, and the remedy', () => {
  expect(storeProblem(without('usage', 'readBack', 'deleteOwned', 'relay'))).toMatch(
    /lacks deleteOwned\(\), usage\(\), readBack\(\), relay\. .*sessionStoreContract/,
  );
});

it('names a field that a store leaves out', () => {
  expect(() => checkField({ isLeased: false }, 'isLeased')).not.toThrow();
  expect(() => checkField({ state: undefined }, 'state')).toThrow("lacks a session's `state`");
});
