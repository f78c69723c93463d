import type * as Acp from '@agentclientprotocol/sdk';
import { handled, noop, within } from '../../protocol/async.js';
import { resolvePath } from '../../protocol/paths.js';
import type { ExecuteOptions, ExecuteResult } from '../api/prompt-context.js';
import type { Turn } from '../core/turn.js';

const OUTPUT_BYTES = 1024 * 1024;

/** Runs a command in a terminal of the client, which is released before the turn's answer. */
export async function execute(
  turn: Turn,
  command: string,
  args: readonly string[] = [],
  { cwd = '.', env = {}, outputByteLimit = OUTPUT_BYTES, timeout = Infinity }: ExecuteOptions = {},
  onStart?: (terminalId: string) => Promise<void>,
): Promise<ExecuteResult> {
  turn.checkRunning();
  const { id: sessionId, workspace } = turn.session;
  const root = workspace.cwd;
  const { signal } = turn.work;
  const client = await turn.clientFor('terminal');
  const { terminalId } = await client.request<Acp.CreateTerminalResponse>(
    'terminal/create',
    {
      sessionId,
      command,
      args,
      cwd: cwd === '.' ? root : resolvePath(root, cwd),
      env: Object.entries(env).flatMap(([name, value]) =>
        value === undefined ? [] : { name, value },
      ),
      outputByteLimit: outputByteLimit === Infinity ? undefined : outputByteLimit,
    },
    { signal },
  );
  const terminal = { sessionId, terminalId };
  const ask = <T>(verb: string): Promise<T> =>
    client.request(`terminal/${verb}`, terminal, { signal });
  let released: Promise<unknown> | undefined;
  const release = (): Promise<unknown> =>
    (released ??= client.request('terminal/release', terminal).catch(noop));
  const forget = turn.beforeAnswer(() => void release());
  try {
    turn.checkRunning();
    await onStart?.(terminalId);
    const exit = handled(ask<Acp.WaitForTerminalExitResponse | null>('wait_for_exit'));
    const timedOut = !(await within(timeout, exit));
    if (timedOut) await ask('kill');
    const status = await exit;
    const { output, truncated } = await ask<Acp.TerminalOutputResponse>('output');
    await release();
    return {
      output,
      truncated,
      exitCode: status?.exitCode ?? null,
      signal: status?.signal ?? null,
      timedOut,
    };
  } finally {
    // After a failure or a cancel, a client that is slow to answer must not hold up the turn.
    void release();
    forget();
  }
}
