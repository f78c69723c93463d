// Turns `#internal` and `#portable` into relative paths in the built typings. An app with
// `"module": "commonjs"` resolves no `imports` entry, and would silently get `any` for their types.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, sep } from 'node:path';
import { fileURLToPath } from 'node:url';

const libs = fileURLToPath(new URL('../dist/libs', import.meta.url));

for (const file of readdirSync(libs, { recursive: true })) {
  if (!file.endsWith('.d.ts')) continue;
  const typings = readFileSync(join(libs, file), 'utf8');
  const path = `${'../'.repeat(file.split(sep).length - 1)}acp/$1.js`;
  const linked = typings
    .replace(/(?<=['"])#(internal|portable)(?=['"])/g, path)
    // The typings have to compile without this optional peer, whose types are then `any`.
    .replace(/(?<!@ts-ignore\n)^import type .* from 'ai';$/gm, '// @ts-ignore\n$&');
  if (linked !== typings) writeFileSync(join(libs, file), linked);
}
