// What runs in a sandbox before the agent. It talks to this process over Node's IPC channel.
import type { ChildProcess } from 'node:child_process';
import type { Server } from 'node:net';
import { noop } from '#portable';

/** The sandbox's priority, where 0 is the usual and 19 the lowest. */
const NICENESS = 5;

/**
 * Lowers the priority of the shell that becomes the agent, and hands out a listener for each port. A
 * socket stays in the network where it was made, so this process then serves the sandbox's loopback,
 * with nothing in between.
 */
const HELPER = `
const { ppid, argv } = process;
try { require('os').setPriority(ppid, ${NICENESS}); } catch {}
// Linux may share the CPU between sessions first, and picks by the score when memory runs out.
for (const [file, value] of [['autogroup', '${NICENESS}'], ['oom_score_adj', '1000']])
  require('fs').writeFile('/proc/' + ppid + '/' + file, value, () => {});
const listen = (port) => new Promise((sent) => {
  const server = require('net').createServer();
  server.listen(port, '127.0.0.1', () => process.send(port, server, sent));
});
Promise.all(JSON.parse(argv[1]).map(listen)).then(() => process.send('ready'));
process.on('message', () => process.exit(0)).on('disconnect', () => process.exit(1));
`;

/** The agent gets no channel. Shells differ in the flag for the number of tasks. */
const SCRIPT = `
NODE_OPTIONS= NODE_USE_ENV_PROXY= "$1" -e "$2" "$3" </dev/null >&2 || exit
ulimit -u "$4" 2>/dev/null || ulimit -p "$4" 2>/dev/null
shift 4
while [ "$1" != -- ]; do export "$1"; shift; done
shift
unset NODE_CHANNEL_FD NODE_CHANNEL_SERIALIZATION_MODE
exec "$@" 3>&-
`;

interface Prelude {
  ports: readonly number[];
  /** The most processes and threads that the kernel is to allow. It makes an exception for root. */
  tasks: number;
  /** Variables as `NAME=value`, which only the command is to get. */
  variables: readonly string[];
}

/** The command line that runs `commandLine` after the prelude. */
export function withPrelude(
  { ports, tasks, variables }: Prelude,
  commandLine: readonly string[],
): string[] {
  const settings = [process.execPath, HELPER, JSON.stringify(ports), String(tasks), ...variables];
  return ['/bin/sh', '-c', SCRIPT, 'sandbox', ...settings, '--', ...commandLine];
}

/** Takes the prelude's listeners. The command starts if `onReady` says so. */
export function meetPrelude(
  child: ChildProcess,
  onListener: (port: number, listener: Server) => void,
  onReady: () => boolean,
): void {
  child.on('message', (message, listener) => {
    if (typeof message === 'number') onListener(message, listener as Server);
    else if (onReady()) child.send('go', noop);
  });
}
