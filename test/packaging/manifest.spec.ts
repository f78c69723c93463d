import { readdirSync, readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { join } from 'node:path';
import ts from 'typescript';
import { expect, it } from 'vitest';
import { entries, manifest, optionalPeers, readJson, root } from './manifest.js';

const lockfile = readJson(root, 'package-lock.json');

/** The text of every script that the package ships, by its path. */
const scripts = manifest.files
  .filter((folder) => folder.startsWith('dist/'))
  .flatMap((folder) =>
    readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' }).map((file) =>
      join(folder, file),
    ),
  )
  .filter((path) => path.endsWith('.js'))
  .map((path) => ({ path, text: readFileSync(join(root, path), 'utf8') }));

it('declares every package that it loads, and no dependency that it leaves unused', () => {
  const loaded = scripts
    .flatMap(({ text }) => ts.preProcessFile(text).importedFiles)
    .map(({ fileName }) => fileName)
    .filter((name) => !/^[.#]/.test(name) && !isBuiltin(name))
    .map((name) => /^(@[^/]+\/)?[^/]+/.exec(name)[0]);
  const dependencies = Object.keys(manifest.dependencies);
  const declared = [manifest.name, ...dependencies, ...Object.keys(manifest.peerDependencies)];
  expect(loaded.filter((name) => !declared.includes(name))).toEqual([]);
  expect(dependencies.filter((name) => !loaded.includes(name))).toEqual([]);
});

it("uses no import.meta in the library, since Jest can't turn it into CommonJS", () => {
  const library = scripts.filter(({ path }) => path.startsWith(join('dist', 'libs')));
  expect(library.length).toBeGreaterThan(0);
  const users = library.filter(({ text }) => /import\.meta/.test(text));
  expect(users.map(({ path }) => path)).toEqual([]);
});

it('lists every subpath in typesVersions', () => {
  const subpaths = entries.filter(({ path }) => path !== '.');
  expect(manifest.typesVersions['*']).toEqual(
    Object.fromEntries(subpaths.map(({ path, types }) => [path.slice(2), [types]])),
  );
});

it('says in the manual what each optional peer is for', () => {
  const manual = readFileSync(join(root, 'docs/installing.md'), 'utf8');
  expect(optionalPeers.filter((name) => !manual.includes(name))).toEqual([]);
});

it("takes any version of an optional peer, but for those that follow Nest's", () => {
  const bounded = optionalPeers.filter((name) => manifest.peerDependencies[name] !== '*');
  const ranges = bounded.map((name) => [name.split('/')[0], manifest.peerDependencies[name]]);
  expect(ranges).toEqual(bounded.map(() => ['@nestjs', manifest.peerDependencies['@nestjs/core']]));
});

it('has a lockfile that matches the manifest and names no registry', () => {
  const { dependencies, devDependencies, peerDependencies } = manifest;
  expect(lockfile.packages['']).toMatchObject({ dependencies, devDependencies, peerDependencies });
  expect(Object.values<any>(lockfile.packages).flatMap((it) => it.resolved ?? [])).toEqual([]);
});
