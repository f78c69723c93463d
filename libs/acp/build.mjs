// Bundles the main entry. Loading its separate modules would slow an agent's start.
// The typings come from tsc.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'rolldown';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const dir = here('../../dist/libs/acp');

const { output } = await build({
  input: [here('src/index.ts'), here('src/internal.ts'), here('src/portable.ts')],
  tsconfig: here('tsconfig.lib.json'),
  platform: 'node',
  // Every package, but for the bundler's own helpers for decorators, and `diff` for version 2's patches.
  external: (id) => !/^(\.|@oxc-project\/|diff$)/.test(id) && !isAbsolute(id),
  output: {
    dir,
    chunkFileNames: ({ moduleIds }) =>
      moduleIds.includes(here('src/agent/host.ts')) ? 'core.js' : '[name].js',
    minifyInternalExports: false,
    // The typings keep the comments.
    comments: false,
  },
});

const licence = readFileSync(here('../../node_modules/diff/LICENSE'), 'utf8');
writeFileSync(join(dir, 'LICENSES.txt'), `==== diff ====\n\n${licence}`);

const written = output.map(({ fileName }) => join(fileName));
for (const file of readdirSync(dir, { recursive: true })) {
  if (file.endsWith('.js') && !written.includes(file)) rmSync(join(dir, file));
}
