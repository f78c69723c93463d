import { ndJsonStream } from '@agentclientprotocol/sdk/unstable';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable, Writable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { Peer } from './peer.js';

/** A file in the build's output, such as `apps/agent/main.js`. */
export const built = (path) => fileURLToPath(new URL(`../../dist/${path}`, import.meta.url));

export function scratchFolder() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'acp-')));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A Node process, until the test ends. */
export function startProcess(args, { env = {}, cwd }: any = {}) {
  const child = spawn(process.execPath, args, {
    cwd,
    env: { ...process.env, NO_COLOR: '1', ...env },
  });
  const exited = once(child, 'close').then(([code, signal]) => ({ code, signal }));
  const output = { stdout: '', stderr: '' };
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  child.stdin.on('error', () => {});
  onTestFinished(async () => {
    child.kill('SIGKILL');
    child.stdout.destroy();
    await exited;
  });
  const keepStdout = () =>
    child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  return {
    child,
    exited,
    output,
    keepStdout,
    /** The official client on the process's stdio. */
    connect: async (options?) =>
      (options?.version === 2 ? (await import('./peer-v2.js')).PeerV2 : Peer).open(
        ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout) as any),
        options,
      ),
    /** The host and port that the process prints once it listens. */
    async address() {
      keepStdout();
      const printed = () => /http:\/\/(127\.0\.0\.1:\d+)/.exec(output.stdout)?.[1];
      await expect.poll(() => printed() ?? child.exitCode ?? undefined).toBeDefined();
      if (!printed()) throw new Error(`The process ended: ${output.stdout}${output.stderr}`);
      return printed();
    },
  };
}
