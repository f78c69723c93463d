import { readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Logger } from '@nestjs/common';
import type { SessionContext, SessionOptions } from 'nestjs-acp';
import { CallContext } from '#internal';
import { after, messageOf, noop } from '#portable';
import {
  discardSessionFolder,
  foldersOf,
  makeFolder,
  removeDiscarded,
  userNameOf,
  usersWithRecords,
} from './user-folders.js';

/** By then a session that was never stored is not going to be. */
const UNUSED_MS = 3_600_000;
const FIRST_SWEEP_MS = 1000;
const MOST_SWEEP_MS = 600_000;

interface FolderRecord {
  agent: string;
  id: string;
  /** Whether the session has had a prompt. The file's time is then that of the last one. */
  isUsed: boolean;
}

/**
 * Says whose each session folder is, in files that no agent can reach. By those it removes the folders
 * that no delete has: after retention, or a kill before the session was stored.
 */
export class FolderRecords {
  /** The folders that this process is filling. */
  private readonly making = new Set<string>();
  /** The timer of the next sweep, by agent. */
  private readonly sweeps = new Map<string, NodeJS.Timeout | undefined>();

  constructor(private readonly workspace: string) {}

  /** The record comes before the folder, and both are removed if `fill` fails. */
  async add<T>(context: SessionContext, name: string, fill: () => Promise<T>): Promise<T> {
    const user = userNameOf(context);
    this.making.add(name);
    try {
      await makeFolder(foldersOf(this.workspace, user).records);
      await this.write(context, name, false);
      const result = await fill();
      await this.write(context, name, false);
      return result;
    } catch (error) {
      await this.remove(user, name).catch(report);
      throw error;
    } finally {
      this.making.delete(name);
    }
  }

  /** On a full disk the turn still runs, and may be the one that frees it. */
  markUsed(context: SessionContext, name: string): Promise<void> {
    return this.write(context, name, true).catch(noop);
  }

  async remove(user: string, name: string): Promise<void> {
    await discardSessionFolder(this.workspace, user, name);
    await rm(this.pathOf(user, name), { force: true });
    // A command that still writes there can make this fail, and the next sweep does it.
    await removeDiscarded(this.workspace, user).catch(noop);
  }

  /** Sweeps for one agent's sessions from now on. */
  keepInStep(agent: string, sessions: SessionOptions): void {
    const { retention = Infinity } = sessions;
    const pause = Math.min(Math.max(retention / 10, FIRST_SWEEP_MS), MOST_SWEEP_MS);
    const sweep = async (): Promise<void> => {
      await this.sweep(agent, sessions).catch(report);
      if (this.sweeps.has(agent)) schedule(pause);
    };
    const schedule = (ms: number): void =>
      void this.sweeps.set(agent, after(ms, () => void sweep())?.unref());
    if (!this.sweeps.has(agent)) schedule(FIRST_SWEEP_MS);
  }

  close(): void {
    for (const timer of this.sweeps.values()) clearTimeout(timer);
    this.sweeps.clear();
  }

  /**
   * That the store lacks a session is not enough to remove somebody's work, since one start with the
   * wrong store would then remove everybody's. Its time has to be up too.
   */
  private async sweep(
    agent: string,
    { store, retention = Infinity }: SessionOptions,
  ): Promise<void> {
    for (const user of await usersWithRecords(this.workspace)) {
      const files = await readdir(foldersOf(this.workspace, user).records).catch(() => []);
      for (const name of files.flatMap((file) => /^(.+)\.json$/.exec(file)?.[1] ?? [])) {
        const record = await this.read(user, name).catch(noop);
        if (record?.agent !== agent || this.making.has(name)) continue;
        if (record.age < (record.isUsed ? retention : Math.min(retention, UNUSED_MS))) continue;
        if (!this.sweeps.has(agent)) return;
        // A later session may have the same id.
        const stored = await store.get({ agent, id: record.id });
        if (!stored?.state.includes(name)) await this.remove(user, name).catch(report);
      }
    }
    await removeDiscarded(this.workspace);
  }

  private async read(user: string, name: string): Promise<FolderRecord & { age: number }> {
    const path = this.pathOf(user, name);
    const record = JSON.parse(await readFile(path, 'utf8')) as FolderRecord;
    return { ...record, age: Date.now() - (await stat(path)).mtimeMs };
  }

  private write(context: SessionContext, name: string, isUsed: boolean): Promise<void> {
    const record: FolderRecord = {
      agent: CallContext.agentOf(context),
      id: context.session.id,
      isUsed,
    };
    return writeFile(this.pathOf(userNameOf(context), name), JSON.stringify(record));
  }

  private pathOf(user: string, name: string): string {
    return join(foldersOf(this.workspace, user).records, `${name}.json`);
  }
}

function report(error: unknown): void {
  Logger.error(`A session's folder can't be removed. ${messageOf(error)}`, undefined, 'Hosting');
}
