import { createHash } from 'node:crypto';
import { readlinkSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { attempt, listProcesses, type ProcessEntry, TREE_MARK } from '#internal';
import type { EnvironmentVariables } from '../options.js';

/** Each round also gets what was forked during the last. */
const MOST_ROUNDS = 20;

/** The variable by which an agent and its children say which gateway started them, and where. */
export function gatewayMark(workspace: string): EnvironmentVariables {
  const self = processes().find(({ pid }) => pid === process.pid);
  return self ? { [markName(workspace)]: idOf(self) } : {};
}

/** Kills the processes of this workspace whose gateway is gone. A running gateway keeps its own. */
export async function endOrphans(workspace: string): Promise<void> {
  const ended = new Set<number>();
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const orphans = findOrphans(markName(workspace));
    if (orphans.length === 0) break;
    for (const { pid } of orphans) {
      if (attempt(() => process.kill(pid, 'SIGKILL'), false)) ended.add(pid);
    }
    await sleep(25);
  }
  if (ended.size > 0)
    Logger.warn(`Ended the processes that a killed gateway left running: ${ended.size}`, 'Gateway');
}

function findOrphans(mark: string): ProcessEntry[] {
  const all = processes();
  const running = new Set(all.map(idOf));
  const ownGroup = all.find(({ pid }) => pid === process.pid)?.group;
  const others = all.filter(({ group }) => group !== ownGroup);
  const orphans = new Set(
    others.filter((entry) => {
      const gateway = entry.variable(mark);
      return gateway !== undefined && !running.has(gateway);
    }),
  );
  // One that cleared its environment is known by its parent or its group. An agent starts in a
  // session of its own, whose groups no stranger can join.
  for (const { pid, group } of orphans) {
    for (const entry of others)
      if (entry.parent === pid || entry.group === group) orphans.add(entry);
  }
  return [...orphans];
}

/** A process's id says nothing in another container, so each has its own mark. */
function markName(workspace: string): string {
  const namespace = attempt(() => readlinkSync('/proc/self/ns/pid'), '');
  return `${TREE_MARK}GATEWAY_${digest(namespace + workspace)}`;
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
