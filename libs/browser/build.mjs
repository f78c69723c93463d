// Bundles the entry with what it uses of `#portable`, so that it imports nothing.
// The typings come from tsc.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const { version } = JSON.parse(
  readFileSync(new URL('../../package.json', import.meta.url), 'utf8'),
);

await build({
  absWorkingDir: fileURLToPath(new URL('../..', import.meta.url)),
  entryPoints: ['libs/browser/src/index.ts'],
  outfile: 'dist/libs/browser/index.js',
  bundle: true,
  format: 'esm',
  target: 'es2022',
  define: { 'globalThis.NESTJS_ACP_VERSION': JSON.stringify(version) },
});
