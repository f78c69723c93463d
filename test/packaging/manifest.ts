import { readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../..', import.meta.url));
export const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));
export const manifest = readJson(root, 'package.json');

/** What users import, such as `nestjs-acp/sql`, with its typings. */
export const entries = Object.entries<any>(manifest.exports)
  .filter(([path]) => path !== './package.json')
  .map(([path, { types }]) => ({ name: posix.join(manifest.name, path), path, types }));

export const optionalPeers = Object.keys(manifest.peerDependenciesMeta);
export const requiredPeers = Object.keys(manifest.peerDependencies).filter(
  (name) => !optionalPeers.includes(name),
);
