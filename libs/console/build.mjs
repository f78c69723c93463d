// Bundles the console into one module, so that serving it needs no path on disk and no asset routes.
import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const here = fileURLToPath(new URL('.', import.meta.url));
const out = join(here, '../../dist/libs/console');
const manifestIn = (folder) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));

const { outputFiles, metafile } = await build({
  absWorkingDir: here,
  entryPoints: ['src/main.tsx', 'src/styles/index.css'],
  outdir: out,
  bundle: true,
  minify: true,
  target: ['chrome123', 'firefox120', 'safari17.5'],
  define: { VERSION: JSON.stringify(manifestIn(join(here, '../..')).version) },
  legalComments: 'none',
  metafile: true,
  write: false,
});
const textOf = (extension) => outputFiles.find(({ path }) => path.endsWith(extension)).text;
const hashOf = (text) => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

// Inside a script element, `<!--` changes how the HTML parser looks for the end tag.
const script = textOf('.js').replaceAll('<!--', '<!\\x2d-');
const style = textOf('.css');
const html = readFileSync(join(here, 'src/index.html'), 'utf8')
  .replace('<script></script>', () => `<script>${script}</script>`)
  .replace('<style></style>', () => `<style>${style}</style>`);
const policy = [
  "default-src 'none'",
  `script-src ${hashOf(script)}`,
  `style-src ${hashOf(style)}`,
  "connect-src 'self'",
  'img-src data:',
  'media-src data:',
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ');

const bundled = Object.keys(metafile.inputs).flatMap(
  (path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? [],
);
const licences = [...new Set(bundled)].map((path) => {
  const folder = resolve(here, path);
  const { name, version } = manifestIn(folder);
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  if (files.length === 0)
    throw new Error(`The console bundles ${name}, which has no licence file.`);
  const texts = files.map((file) => readFileSync(join(folder, file), 'utf8').trim());
  return [`==== ${name} ${version} ====`, ...texts].join('\n\n');
});

mkdirSync(out, { recursive: true });
writeFileSync(join(out, 'LICENSES.txt'), `${licences.join('\n\n')}\n`);
writeFileSync(
  join(out, 'page.js'),
  '/*! The page holds third-party code, under the licences in LICENSES.txt. */\n' +
    `export const html = ${JSON.stringify(html)};\nexport const policy = ${JSON.stringify(policy)};\n`,
);
