import { closeSync, openSync, readdirSync, readFileSync, statfsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { attempt } from '#internal';
import type { SandboxSettings } from './options.js';

const THREADS_PER_PROCESS = 8;

/** Memory that no file on a disk backs, so that the kernel can't take it back. */
const RESIDENT = /^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)/gm;
/** The same, with each shared page split among the processes that have it. */
const PROPORTIONAL = /^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)/gm;
const THREADS = /^Threads:\s+(\d+)/gm;

/** How many processes and threads these limits allow in all. */
export function mostTasks({ processes }: SandboxSettings): number {
  return processes * THREADS_PER_PROCESS;
}

/** The memory of some of the host's processes. It is 0 outside Linux. */
export function memoryOf(pids: readonly number[]): number {
  return 1024 * sumOf(pids.map((pid) => statusOf('/proc', pid)).join(''), RESIDENT);
}

/** What one sandbox uses, read from its own `/proc` and the file systems that it has in memory. */
export class SandboxUsage {
  private readonly descriptors: number[] = [];
  private readonly proc: string;
  private readonly tmp: string;
  private readonly dev: string;

  /** Make it before the agent starts, which could hide these folders of the sandbox's first process. */
  constructor(firstPid: number) {
    const pin = (folder: string): string => {
      this.descriptors.push(openSync(`/proc/${firstPid}/root/${folder}`, 'r'));
      return `/proc/self/fd/${this.descriptors.at(-1)}`;
    };
    [this.proc, this.tmp, this.dev] = [pin('proc'), pin('tmp'), pin('dev')];
  }

  /** The ids that its processes have inside. */
  pids(): number[] {
    const names = attempt(() => readdirSync(this.proc), []);
    return names.filter((name) => /^\d+$/.test(name)).map(Number);
  }

  /** Shared pages count for each process that has them. */
  memory(): number {
    const statuses = this.pids().map((pid) => statusOf(this.proc, pid));
    return 1024 * sumOf(statuses.join(''), RESIDENT) + this.inFiles();
  }

  /** Names the limit that it has passed, if any. */
  async excess(limits: SandboxSettings): Promise<string | undefined> {
    const option = (name: string): string => `(sandbox.${name} or --sandbox-${name})`;
    const processes = `its limit of ${limits.processes} processes`;
    const pids = this.pids();
    if (pids.length > limits.processes) return `${processes} ${option('processes')}`;
    const statuses = pids.map((pid) => statusOf(this.proc, pid));
    if (sumOf(statuses.join(''), THREADS) >= mostTasks(limits))
      return `${processes} with ${mostTasks(limits)} threads ${option('processes')}`;
    if (usedOf(this.tmp) > limits.tmp)
      return `its limit of ${inUnits(limits.tmp)} in /tmp ${option('tmp')}`;
    const room = (limits.memory - this.inFiles()) / 1024;
    if (sumOf(statuses.join(''), RESIDENT) <= room) return undefined;
    // A large process that forks is counted twice above. The exact count is slow.
    const shares = pids.map(async (pid, index) => {
      const rollup = await readFile(`${this.proc}/${pid}/smaps_rollup`, 'latin1').catch(
        ({ code }: NodeJS.ErrnoException) => (code === 'EACCES' ? undefined : 'Pss_Anon: 0'),
      );
      const isExact = rollup?.includes('Pss_Anon');
      return isExact ? sumOf(rollup, PROPORTIONAL) : sumOf(statuses[index], RESIDENT);
    });
    if ((await Promise.all(shares)).reduce((sum, each) => sum + each, 0) <= room) return undefined;
    return `its limit of ${inUnits(limits.memory)} of memory ${option('memory')}`;
  }

  /** Frees the sandbox's file systems. Nothing may be read afterwards. */
  close(): void {
    for (const descriptor of this.descriptors.splice(0)) closeSync(descriptor);
  }

  private inFiles(): number {
    return usedOf(this.tmp) + usedOf(this.dev);
  }
}

function statusOf(proc: string, pid: number): string {
  return attempt(() => readFileSync(`${proc}/${pid}/status`, 'latin1'), '');
}

function sumOf(text: string | undefined, field: RegExp): number {
  return [...(text ?? '').matchAll(field)].reduce((sum, [, number]) => sum + Number(number), 0);
}

function usedOf(folder: string): number {
  const { blocks, bfree, bsize } = statfsSync(folder);
  return (blocks - bfree) * bsize;
}

function inUnits(bytes: number): string {
  const [unit, size] = bytes >= 2 ** 30 ? ['GiB', 2 ** 30] : ['MiB', 2 ** 20];
  return `${Number((bytes / size).toPrecision(4))} ${unit}`;
}
