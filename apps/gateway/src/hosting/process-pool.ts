import { basename } from 'node:path';
import { Injectable, Logger } from '@nestjs/common';
import { AcpConnectionError, RequestError } from 'nestjs-acp';
import type { User } from '#service';
import { HostedProcess } from './hosted-process.js';
import { HostingSettings } from './hosting.settings.js';
import { Launcher } from './launcher.js';

const TOO_MANY = 429;
const AUTH_REQUIRED = -32_000;
const INTERNAL_ERROR = -32_603;

/** One user's place in the pool. */
interface Slot {
  readonly folder: string;
  readonly process: Promise<HostedProcess>;
  /** The calls that are using it. */
  calls: number;
  idleTimer?: NodeJS.Timeout;
}

/** Keeps one process for each active user, and no more than `--max-processes`. */
@Injectable()
export class ProcessPool {
  private readonly logger = new Logger('Gateway');
  /** By folder, the longest unused first. */
  private readonly slots = new Map<string, Slot>();
  /** The processes that are ending. They count until they have. */
  private readonly stopping = new Set<Promise<unknown>>();

  constructor(
    private readonly settings: HostingSettings,
    private readonly launcher: Launcher,
  ) {}

  isRunning(user: User | undefined): boolean {
    return this.slots.has(this.launcher.folderOf(user));
  }

  /** Runs `work` with the user's process, which is started if need be and kept for that long. */
  async use<T>(user: User | undefined, work: (process: HostedProcess) => Promise<T>): Promise<T> {
    const folder = this.launcher.folderOf(user);
    const slot = this.slots.get(folder) ?? this.open(folder);
    clearTimeout(slot.idleTimer);
    slot.calls++;
    try {
      return await work(await slot.process);
    } catch (error) {
      throw this.forUser(error);
    } finally {
      if (--slot.calls === 0) this.rest(slot);
    }
  }

  private open(folder: string): Slot {
    this.makeRoom();
    const name = basename(folder);
    const process = Promise.all(this.stopping).then(async () => {
      const client = await this.launcher.start(name, folder);
      this.logger.log(`Started the agent of ${name}`);
      return new HostedProcess(client, folder);
    });
    const slot: Slot = { folder, process, calls: 0 };
    process.catch(() => this.slots.delete(folder));
    this.slots.set(folder, slot);
    return slot;
  }

  private makeRoom(): void {
    const { maxProcesses } = this.settings;
    if (this.slots.size < maxProcesses) return;
    const idle = [...this.slots.values()].find(({ calls }) => calls === 0);
    if (idle) return this.stop(idle, 'its place is needed');
    throw new RequestError(
      TOO_MANY,
      `All of the gateway's agents are busy: the limit is --max-processes (${maxProcesses}). Try again soon.`,
    );
  }

  private rest(slot: Slot): void {
    if (this.slots.get(slot.folder) !== slot) return;
    this.slots.delete(slot.folder);
    this.slots.set(slot.folder, slot);
    slot.idleTimer = setTimeout(() => this.stop(slot, 'it was idle'), this.settings.idleTimeout);
    slot.idleTimer.unref();
  }

  private stop(slot: Slot, reason: string): void {
    if (this.slots.get(slot.folder) !== slot) return;
    this.slots.delete(slot.folder);
    clearTimeout(slot.idleTimer);
    const stopped = slot.process
      .then((process) => process.close())
      .then(
        () => this.logger.log(`Stopped the agent of ${basename(slot.folder)}: ${reason}`),
        (error: unknown) => this.logger.error(error),
      )
      .finally(() => this.stopping.delete(stopped));
    this.stopping.add(stopped);
  }

  /** The command line and the agent's stderr are for the log alone. */
  private forUser(error: unknown): unknown {
    if (error instanceof AcpConnectionError) {
      this.logger.error(error.message);
      const message = 'The hosted agent stopped, or could not start. Try again to restart it.';
      return new RequestError(INTERNAL_ERROR, message);
    }
    if (!(error instanceof RequestError) || error.code !== AUTH_REQUIRED) return error;
    // With its own code, the editor would ask its user to sign in to the gateway.
    this.logger.error(`The hosted agent wants to sign in: ${error.message}`);
    const message =
      'The hosted agent is not signed in. The gateway needs --env or --auth for that.';
    return new RequestError(INTERNAL_ERROR, message);
  }
}
