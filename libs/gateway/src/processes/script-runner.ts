import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { ErrorCode, RequestError } from 'nestjs-acp';
import type { Program } from '#internal';
import { noop, untilAborted, within } from '#portable';
import type { Script, ScriptRunner } from '../folders/scripts.js';
import type { RunningProgram } from '../sandbox/running-program.js';

const MOST_MEBIBYTES = 16;
const MOST_MINUTES = 10;
const STDERR_TAIL = 2000;

type Starter = (name: string, program: Program, script: Script) => Promise<RunningProgram>;

/** Runs each user's scripts one at a time, so that their limits hold for all of them together. */
export function scriptRunner(start: Starter): ScriptRunner {
  const latest = new Map<string, Promise<unknown>>();
  return (name, script, signal) => {
    const running = Promise.resolve(latest.get(name)).then(async () => {
      signal.throwIfAborted();
      const args = ['-c', script.text, 'sh', ...script.args];
      // The basic variables would bring the company's proxy, with its password.
      const program = { command: 'sh', args, cwd: undefined, env: { PATH: process.env.PATH } };
      return outputOf(await start(name, program, script), script, signal);
    });
    const ended: Promise<unknown> = running
      .catch(noop)
      .then(() => latest.get(name) === ended && latest.delete(name));
    latest.set(name, ended);
    return running;
  };
}

async function outputOf(
  program: RunningProgram,
  { purpose }: Script,
  signal: AbortSignal,
): ReturnType<ScriptRunner> {
  const { tree } = program;
  const child = tree.child as ChildProcessWithoutNullStreams;
  const chunks: Buffer[] = [];
  let [bytes, stderr] = [0, ''];
  child.stdin.destroy();
  child.stdout.on('data', (chunk: Buffer) => {
    if ((bytes += chunk.length) <= MOST_MEBIBYTES * 2 ** 20) chunks.push(chunk);
    else program.kill(`it passed ${MOST_MEBIBYTES} MiB. List large files in .gitignore`);
  });
  child.stderr
    .setEncoding('utf8')
    .on('data', (text) => (stderr = (stderr + text).slice(-STDERR_TAIL)));
  if (!(await within(MOST_MINUTES * 60_000, untilAborted(tree.finished, signal))))
    program.kill(`it took over ${MOST_MINUTES} minutes`);
  await tree.stop();
  signal.throwIfAborted();
  if (child.exitCode === 0 && !program.stopReason)
    return { stdout: Buffer.concat(chunks), stderr: stderr.trim() };
  const reason = program.stopReason ?? (stderr.trim() || 'it was stopped');
  throw new RequestError(ErrorCode.internal, `The session's ${purpose} failed: ${reason}.`);
}
