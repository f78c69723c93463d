// Fails if the imports between two folders of a library or an app lead in a circle. Types count too.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('..', import.meta.url));
const RELATIVE_IMPORT = /(?:from|import\(?)\s*'(\.[^']*)'/g;

const sources = ['libs', 'apps']
  .flatMap((top) =>
    readdirSync(join(root, top), { recursive: true }).map((path) => join(top, path)),
  )
  .filter((path) => path.includes(`${sep}src${sep}`) && /(?<!\.spec)\.tsx?$/.test(path));

/** For each folder: the folders beside it that it imports, each with one file that does. */
const imports = new Map();

for (const file of sources) {
  for (const [, name] of readFileSync(join(root, file), 'utf8').matchAll(RELATIVE_IMPORT)) {
    const target = relative(root, join(root, dirname(file), name));
    const [from, to] = [file, target].map((path) => dirname(path).split(sep));
    // Where the two paths part, a file that lies beside the folders is in none of them.
    const depth = from.findIndex((step, index) => step !== to[index]);
    if (depth === -1 || depth >= to.length) continue;
    const [importer, imported] = [from, to].map((steps) => steps.slice(0, depth + 1).join('/'));
    imports.set(importer, (imports.get(importer) ?? new Map()).set(imported, file));
  }
}

const checked = new Set();

function check(folder, path) {
  if (path.includes(folder)) {
    const circle = [...path.slice(path.indexOf(folder)), folder];
    const steps = circle
      .slice(1)
      .map((to, i) => `  ${imports.get(circle[i]).get(to)} imports ${to}`);
    console.error(`These folders import each other:\n${steps.join('\n')}`);
    process.exitCode = 1;
  } else if (!checked.has(folder)) {
    for (const next of imports.get(folder)?.keys() ?? []) check(next, [...path, folder]);
    checked.add(folder);
  }
}

for (const folder of imports.keys()) check(folder, []);
