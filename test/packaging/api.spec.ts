import { expect, it } from 'vitest';
import { apiReport } from './api-report.js';

const { text, forgotten } = apiReport();

it('has the public API in api-report.md, which `npm run api` rewrites', async () => {
  await expect(text).toMatchFileSnapshot('../../api-report.md');
});

it('exports every type that the public API names', () => {
  expect(forgotten, 'Export each from an entry, or write it inline').toEqual([]);
});
