import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import base from '../../../vitest.config.js';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

export default defineConfig({
  root: here('../../..'),
  resolve: {
    alias: [
      ...(base.resolve.alias as []),
      { find: /^(ai|@ai-sdk\/[\w-]+)$/, replacement: here('node_modules/$1/dist/index.js') },
    ],
  },
  test: {
    ...base.test,
    include: ['test/ai/*.spec.ts'],
    // These need the build or SQLite's binary, which are those of the main Node version.
    exclude: ['**/examples.spec.ts', '**/processes.spec.ts', '**/stored-notes.spec.ts'],
    globalSetup: [],
  },
});
