import { mkdir, realpath } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import type { AcpSandbox } from 'nestjs-acp';
import { z } from 'zod';
import type { ProgramStarter } from '#internal';
import { describeIssues } from '#portable';
import { type Keys, resolveKeys } from './network/keys.js';
import { type SandboxOptions, sandboxSchema, sandboxSettings, text } from './sandbox/options.js';
import { Sandbox } from './sandbox/sandbox.js';

/** The sandbox of an agent that a client starts. */
export interface TransportSandboxOptions extends SandboxOptions {
  /** Keys that the agent can use but not read. */
  keys?: Keys;
  /** A folder for a `HOME` that lasts, as an agent needs to restore a session. Default: its `/tmp`. */
  home?: string;
}

const schema = sandboxSchema.extend({
  keys: z.record(z.string(), z.unknown()).optional(),
  home: text.optional(),
});

/**
 * The sandbox of `hostedAgent()`, for a subprocess transport's `sandbox`. The agent can write to the
 * transport's `cwd`, which is required.
 */
export function sandbox(options: TransportSandboxOptions = {}): AcpSandbox {
  const { error } = schema.safeParse(options);
  if (error) throw new TypeError(`sandbox(): ${describeIssues(error.issues)}.`);
  const settings = sandboxSettings(options, (path) => resolve(path));
  const starter: ProgramStarter = {
    kind: 'sandbox',
    async start(program) {
      const { command, args, cwd, env } = program;
      if (!cwd)
        throw new Error('a sandbox needs the transport to have a cwd, for the agent to work in');
      const home = options.home && resolve(options.home);
      if (home) await mkdir(home, { recursive: true, mode: 0o700 });
      const folder = await realpath(cwd);
      const isGemini = [command, ...args].some((word) => word.includes('gemini'));
      const place = {
        folder,
        alias: resolve(cwd) === folder ? undefined : resolve(cwd),
        home,
        policyCopies: isGemini ? join(homedir(), '.cache/nestjs-acp/policies') : undefined,
      };
      const access = { keys: resolveKeys(options.keys ?? {}, env), label: command };
      return (await Sandbox.create(program, settings)).start(program, place, access);
    },
  };
  return starter;
}
