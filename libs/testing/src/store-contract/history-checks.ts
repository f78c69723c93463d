import assert from 'node:assert/strict';
import { AWKWARD, type Checks, jsonOf, same } from './subject.js';

const MIB = 1024 * 1024;

export const historyChecks: Checks = {
  async 'reads the entries past any position, in order'(t) {
    const session = await t.add();
    const positions = [2, 9, 10, 2 ** 31, Number.MAX_SAFE_INTEGER - 1, Number.MAX_SAFE_INTEGER];
    const entries = positions.map((position) => ({ position, data: String(position) }));
    await t.append(session, entries.slice(0, 2));
    await t.append(session, []);
    await t.append(session, entries.slice(2));
    for (const from of [0, 5, ...positions]) {
      same(
        await t.history(session, from),
        entries.filter((entry) => entry.position > from),
      );
    }
  },

  async "keeps an entry's JSON text to the letter"(t) {
    const session = await t.add();
    const texts = [...AWKWARD.map(jsonOf), 'null', '""', '1.0'];
    const entries = texts.map((data, index) => ({ position: index + 1, data }));
    await t.append(session, entries);
    same(await t.history(session), entries);
  },

  async 'takes many thousands of entries in one write'(t) {
    const session = await t.add();
    const entries = Array.from({ length: 25_000 }, (_, n) => ({ position: n + 1, data: `${n}` }));
    await t.append(session, entries);
    same(await t.history(session), entries);
  },

  async 'reads in pages of about a megabyte, and a larger entry whole'(t) {
    const session = await t.add();
    const sizes = [10, 3 * MIB, ...Array<number>(40).fill(100_000), 3 * MIB, 10];
    const entries = sizes.map((size, n) => ({ position: n + 1, data: `"${'x'.repeat(size)}"` }));
    await t.append(session, entries);
    const pages = await t.pages(session);
    const back = await t.pagesBack(session, sizes.length, 1000);
    same(back.flat().reverse(), entries);
    for (const page of [...pages, ...back]) {
      const size = page.reduce((sum, entry) => sum + entry.data.length, 0);
      assert.ok(page.length === 1 || size <= 2 * MIB, `one page had ${size} bytes`);
    }
    same(pages.flat(), entries);
  },

  async 'keeps the histories of sessions that are written at once apart'(t) {
    await Promise.all(
      Array.from({ length: 20 }, async (_, n) => {
        const session = await t.add();
        const entries = [1, 2, 3].map((position) => ({ position, data: `${n}` }));
        for (const entry of entries) await t.append(session, [entry]);
        same(await t.history(session), entries);
      }),
    );
  },
};
