import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';

/** A running process on a POSIX system. */
export interface ProcessEntry {
  pid: number;
  parent: number;
  group: number;
  /** Tells it from a later process with the same id. */
  identity: string;
  /** The value of one of its environment's variables, up to its first space. */
  variable(name: string): string | undefined;
}

/** The processes that run now. It is synchronous because it also serves the `exit` event. */
export function listProcesses(): ProcessEntry[] {
  return process.platform === 'linux' ? fromProc() : fromPs();
}

export function fromProc(): ProcessEntry[] {
  const pids = attempt(() => readdirSync('/proc'), []).filter((name) => /^\d+$/.test(name));
  return pids.flatMap((pid) => {
    const read = (file: string): string =>
      attempt(() => readFileSync(`/proc/${pid}/${file}`, 'latin1'), '');
    const stat = read('stat');
    // The fields follow the command's name, which may hold spaces and brackets.
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    if (!stat || fields[0] === 'Z') return [];
    return {
      pid: Number(pid),
      parent: Number(fields[1]),
      group: Number(fields[2]),
      identity: `${pid} ${fields[19]}`,
      variable: (name) => valueIn(read('environ'), name),
    };
  });
}

export function fromPs(): ProcessEntry[] {
  const withEnvironment = process.platform === 'darwin' ? '-E' : 'e';
  const columns = ['pid', 'ppid', 'pgid', 'stat', 'lstart', 'command'].flatMap((name) => [
    '-o',
    `${name}=`,
  ]);
  const list = (): string =>
    execFileSync('ps', ['-Aww', withEnvironment, ...columns], {
      encoding: 'latin1',
      maxBuffer: Infinity,
      stdio: ['ignore', 'pipe', 'ignore'],
    });
  const rows = attempt(list, '').matchAll(/^ *(\d+) +(\d+) +(\d+) +[^Z ]+ +((?:\S+ +){5})(.*)$/gm);
  return Array.from(rows, ([, pid, parent, group, start, rest]) => ({
    pid: Number(pid),
    parent: Number(parent),
    group: Number(group),
    identity: `${pid} ${start}`,
    variable: (name) => valueIn(rest!, name),
  }));
}

function valueIn(environment: string, name: string): string | undefined {
  const entries = environment.replaceAll('\0', ' ').split(' ');
  return entries.find((entry) => entry.startsWith(`${name}=`))?.slice(name.length + 1);
}

/** A process may end at any moment, or belong to another user. */
export function attempt<T>(action: () => T, otherwise: T): T {
  try {
    return action();
  } catch {
    return otherwise;
  }
}
