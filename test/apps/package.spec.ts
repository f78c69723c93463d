import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { expect, it } from 'vitest';
import { scratchFolder, startProcess } from '../support/process.js';
import { isolated, startService } from './support.js';

it("runs the command from the tarball's files, with only dependencies and required peers", async () => {
  const manifest = JSON.parse(readFileSync('package.json', 'utf8'));
  const modules = join(scratchFolder(), 'node_modules');
  const listing = execFileSync('npm', ['pack', '--dry-run', '--json', '--ignore-scripts'], {
    encoding: 'utf8',
  });
  const [{ files }] = JSON.parse(listing.slice(listing.search(/^\[/m)));
  for (const { path } of files) cpSync(path, join(modules, 'nestjs-acp', path));
  for (const name of Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies })) {
    if (manifest.peerDependenciesMeta[name]?.optional) continue;
    mkdirSync(dirname(join(modules, name)), { recursive: true });
    symlinkSync(resolve('node_modules', name), join(modules, name), 'junction');
  }
  const bin = join(modules, 'nestjs-acp', manifest.bin['nestjs-acp']);
  expect(readFileSync(bin, 'utf8')).toMatch(/^#!\/usr\/bin\/env node\n/);

  const { url, address } = await startService('agent');
  const editor = await startProcess([bin, 'connect', url], { env: isolated() }).connect();
  expect(await editor.ask(await editor.newSession(), 'hi')).toBe('Echo: hi');
  const chat = startProcess([bin, 'chat', url], { env: isolated() });
  chat.keepStdout();
  chat.child.stdin.end('hi');
  expect([(await chat.exited).code, chat.output.stdout]).toEqual([0, 'Echo: hi\n']);

  mkdirSync(join(modules, 'jose'));
  writeFileSync(join(modules, 'jose/package.json'), '{ "version": "4.15.9" }');
  const jwt = { ACP_JWT_ISSUER: 'a', ACP_JWT_AUDIENCE: 'b', ACP_JWKS_URL: `http://${address}` };
  const env = isolated({ ...jwt, ACP_STORE: `postgres://${address}/a`, NODE_PATH: undefined });
  const serve = startProcess([bin, 'serve', '--a2a', `http://${address}`], { env });
  expect((await serve.exited).code).toBe(1);
  expect(serve.output.stderr).toMatch(
    /Run: npm install (@nestjs\/\S+@\d+ ){3}kysely@0.28 pg jose@6 @a2a-js\/sdk\n$/,
  );
});
