import { expect, it } from 'vitest';
import { apiReport } from './api-report.js';

it('has the public API in api-report.md, which `npm run api` rewrites', async () => {
  await expect(apiReport()).toMatchFileSnapshot('../../api-report.md');
});
