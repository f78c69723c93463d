import { setImmediate } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { deferred } from '#portable';
import { Batcher } from './batcher.js';

function batcherOf(apply = async (batch: string[]): Promise<any[]> => batch) {
  const commits: string[][] = [];
  const batcher = new Batcher((batch: string[]) => (commits.push(batch), apply(batch)), Infinity);
  return { commits, add: (name, bytes = 0, key?) => batcher.add(name, bytes, key) };
}

it('gathers all that comes during one commit for the next', async () => {
  const slow = deferred();
  const { commits, add } = batcherOf((batch) => slow.promise.then(() => batch));
  const added = [];
  for (const name of 'abc') {
    added.push(add(name));
    await setImmediate();
    await setImmediate();
  }
  slow.resolve();
  expect(await Promise.all(added)).toEqual(['a', 'b', 'c']);
  expect(commits).toEqual([['a'], ['b', 'c']]);
});

it('starts another commit for a key that is taken, and past a megabyte', async () => {
  const { commits, add } = batcherOf();
  await Promise.all([add('a', 0, 1), add('b'), add('c', 1, 1), add('d', 2 ** 20)]);
  expect(commits).toEqual([['a', 'b'], ['c'], ['d']]);
});

it('fails only the change that fails alone', async () => {
  const { add } = batcherOf(async (batch) => {
    if (batch.length > 1) return [];
    if (batch[0] === 'bad') throw new Error('refused');
    return batch;
  });
  const results = [add('a'), add('bad').catch((error) => error.message), add('b')];
  expect(await Promise.all(results)).toEqual(['a', 'refused', 'b']);
});
