import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const libs = fileURLToPath(new URL('libs', import.meta.url));

export default defineConfig({
  resolve: {
    alias: [
      { find: /^nestjs-acp$/, replacement: `${libs}/acp/src/index.ts` },
      { find: /^nestjs-acp\/(\w+)$/, replacement: `${libs}/$1/src/index.ts` },
      { find: /^nestjs-acp\/a2a\/grpc$/, replacement: `${libs}/a2a/src/grpc/index.ts` },
      { find: /^#mcp$/, replacement: `${libs}/mcp/src/index.ts` },
      { find: /^#(internal|portable)$/, replacement: `${libs}/acp/src/$1.ts` },
    ],
  },
  test: {
    include: ['{libs,apps,examples,test}/**/*.spec.ts'],
    globalSetup: ['test/support/postgres.ts', 'test/console/support/chromium.ts'],
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { requireAssertions: true, poll: { timeout: 20_000, interval: 10 } },
    // More than CI's two cores, since many tests wait for a timer or another process.
    maxWorkers: 4,
  },
});
