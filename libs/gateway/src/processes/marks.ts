// The variables by which an agent and its children say whose they are, and what ends them by those.
import { createHash } from 'node:crypto';
import { readlinkSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { attempt, listProcesses, type ProcessEntry, TREE_MARK } from '#internal';
import type { EnvironmentVariables } from '../options.js';

/** Each round also gets what was forked during the last. */
const MOST_ROUNDS = 20;

/** Marks a process as one that this service started in `workspace`. */
export function hostMark(workspace: string): EnvironmentVariables {
  const self = processes().find(({ pid }) => pid === process.pid);
  return self ? { [markName('GATEWAY', workspace)]: idOf(self) } : {};
}

/** Marks a process as one of the user whose folder in `workspace` is `name`. */
export function userMark(workspace: string, name: string): EnvironmentVariables {
  return { [markName('USER', workspace)]: digest(name) };
}

/** Kills the processes of this workspace whose service is gone. A running service keeps its own. */
export async function endOrphans(workspace: string): Promise<void> {
  const mark = markName('GATEWAY', workspace);
  const count = await killAll((all) => {
    const running = new Set(all.map(idOf));
    return all.filter((entry) => {
      const starter = entry.variable(mark);
      return starter !== undefined && !running.has(starter);
    });
  });
  if (count > 0)
    Logger.warn(`Ended the processes that a killed service left running: ${count}`, 'Hosting');
}

/** Kills a user's processes in this workspace, whichever agent or service on this host started them. */
export async function endProcessesOf(workspace: string, name: string): Promise<void> {
  const [mark, user] = [markName('USER', workspace), digest(name)];
  await killAll((all) => all.filter((entry) => entry.variable(mark) === user));
}

/** Kills what `pick` gives with its descendants, and counts them. */
async function killAll(pick: (all: ProcessEntry[]) => ProcessEntry[]): Promise<number> {
  const ended = new Set<number>();
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const all = processes();
    const found = withDescendants(pick(all), all);
    if (found.length === 0) break;
    for (const { pid } of found) {
      if (attempt(() => process.kill(pid, 'SIGKILL'), false)) ended.add(pid);
    }
    await sleep(25);
  }
  return ended.size;
}

function withDescendants(marked: ProcessEntry[], all: ProcessEntry[]): ProcessEntry[] {
  const ownGroup = all.find(({ pid }) => pid === process.pid)?.group;
  const others = all.filter(({ group }) => group !== ownGroup);
  const found = new Set(marked.filter(({ group }) => group !== ownGroup));
  // One that cleared its environment is known by its parent or its group. An agent starts in a
  // session of its own, whose groups no stranger can join.
  for (const { pid, group } of found) {
    for (const entry of others) if (entry.parent === pid || entry.group === group) found.add(entry);
  }
  return [...found];
}

/** A process's id says nothing in another container, so each has its own mark. */
function markName(kind: 'GATEWAY' | 'USER', workspace: string): string {
  const namespace = attempt(() => readlinkSync('/proc/self/ns/pid'), '');
  return `${TREE_MARK}${kind}_${digest(namespace + workspace)}`;
}

/** Outside Linux, a start time is spelt in the locale of who asks, so a reused id must count as alive. */
function idOf({ pid, identity }: ProcessEntry): string {
  return process.platform === 'linux' ? digest(identity) : String(pid);
}

function processes(): ProcessEntry[] {
  return process.platform === 'win32' ? [] : listProcesses();
}

function digest(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 16).toUpperCase();
}
