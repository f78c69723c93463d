import { defineConfig } from 'vitest/config';

// `npm run test:package`. These tests install from the registry, so `npm test` leaves them out.
export default defineConfig({
  test: {
    include: ['test/packaging/installed/*.e2e.ts'],
    globalSetup: ['test/packaging/installed/pack.ts'],
    testTimeout: 900_000,
    hookTimeout: 900_000,
    // Deleting the installed apps takes a while.
    teardownTimeout: 120_000,
    expect: { requireAssertions: true, poll: { timeout: 60_000, interval: 10 } },
    maxWorkers: 2,
  },
});
