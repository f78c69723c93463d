import { Logger } from '@nestjs/common';
import { type AcpContext, ErrorCode } from 'nestjs-acp';
import { CallContext } from '#internal';
import { after, type Deferred, deferred, hasCode, noop, untilAborted, within } from '#portable';
import { folderNameOf, userNameOf } from '../folders/user-folders.js';
import type { HostingSettings } from '../options.js';
import type { HostedProcess } from '../sessions/hosted-process.js';
import { CANCEL_MS, type Launcher } from './launcher.js';
import type { ProcessCounts, RunningUser } from './status.js';
import { allBusy, closed, erased, forUser, stopped } from './user-errors.js';

/** A process ends within 10 s. Only a lost one, whose last output nobody reads, takes longer. */
const STOP_MS = 10_000;

const BY_OPERATOR = "an operator has ended its user's processes";

/** One user's place in the pool, or in the line for it. */
interface Slot {
  readonly name: string;
  readonly owner: string | undefined;
  readonly placed: Deferred;
  readonly starting: Promise<HostedProcess>;
  /** There once it has started. */
  process?: HostedProcess;
  /** Resolves when it has left the pool, and its process may be closed. */
  readonly released: Deferred;
  /** The calls that are using it, or waiting for it. */
  calls: number;
  /** The ends of those calls that were cancelled. */
  readonly cancelled: Set<Promise<void>>;
  /** Whether it has left a call unanswered. It is replaced as soon as that harms no other call. */
  isStuck?: boolean;
  idleTimer?: NodeJS.Timeout;
}

/** Keeps one process for each active user, and no more than `maxProcesses`. */
export class ProcessPool {
  private readonly logger = new Logger('Hosting');
  /** By user, the longest unused first. */
  private readonly slots = new Map<string, Slot>();
  /** By user, in order of arrival. */
  private readonly waiting = new Map<string, Slot>();
  /** The processes that are ending, each with its end. They count until then. */
  private readonly stopping = new Map<Slot, Promise<void>>();
  /** By user: the end of an erasure, before which they get no process. */
  private readonly erasing = new Map<string, Promise<void>>();
  private isClosed = false;

  constructor(
    private readonly settings: HostingSettings,
    private readonly launcher: Launcher,
  ) {}

  counts(): ProcessCounts {
    const idle = [...this.slots.values()].filter((slot) => !isBusy(slot)).length;
    const running = this.slots.size - idle;
    return { running, idle, waiting: this.waiting.size, limit: this.settings.maxProcesses };
  }

  list(): RunningUser[] {
    return Array.from(this.slots.values(), (slot) => ({
      user: slot.owner,
      sessions: slot.process?.sessionIds ?? [],
      memory: slot.process?.program.memory() ?? 0,
      isBusy: isBusy(slot),
    }));
  }

  isRunning(context: AcpContext): boolean {
    return this.slots.has(userNameOf(context));
  }

  /** Runs `work` with the caller's process, which is started if need be and kept for that long. */
  async use<T>(context: AcpContext, work: (process: HostedProcess) => Promise<T>): Promise<T> {
    const { signal } = context;
    const name = userNameOf(context);
    // How a cancelled call ends decides whether this one gets the same process.
    const cancelled = this.slots.get(name)?.cancelled;
    if (cancelled?.size) await untilAborted(Promise.all(cancelled), signal);
    const last = this.slots.get(name);
    if (last?.process?.program.stopReason) this.stop(last, 'it was lost');
    else if (last?.calls === 0) await untilAborted(this.stopIfFolderIsGone(last), signal);
    if (this.isClosed) throw closed();
    const slot = this.slots.get(name) ?? this.waiting.get(name) ?? this.enqueue(name, context);
    clearTimeout(slot.idleTimer);
    slot.calls++;
    const ended = deferred();
    try {
      this.placeWaiting();
      if (this.waiting.has(name)) await this.waitForPlace(slot, signal);
      const working = work(await untilAborted(slot.starting, signal));
      await untilAborted(working, signal).catch(noop);
      if (signal.aborted) {
        slot.cancelled.add(ended.promise);
        if (!(await within(CANCEL_MS, working))) slot.isStuck = true;
        if (slot.isStuck) signal.throwIfAborted();
      }
      const result = await working;
      const reason = slot.process?.program.stopReason;
      if (reason) throw stopped(reason);
      return result;
    } catch (error) {
      const reason = slot.process?.program.stopReason;
      if (reason) throw stopped(reason);
      // That is how the client's request timeout shows.
      if (hasCode(error, ErrorCode.cancelled) && !signal.aborted) slot.isStuck = true;
      throw forUser(error);
    } finally {
      if (--slot.calls === 0) this.rest(slot);
      slot.cancelled.delete(ended.promise);
      ended.resolve();
    }
  }

  /** Kills an owner's processes. Their calls fail, also those that wait for a place. */
  async stopUser(owner: string | undefined): Promise<void> {
    const name = folderNameOf(owner);
    const theirs = this.remove(name, BY_OPERATOR, stopped(BY_OPERATOR));
    for (const [{ process, starting }] of theirs) {
      if (process) process.program.kill(BY_OPERATOR);
      else void starting.then(({ program }) => program.kill(BY_OPERATOR), noop);
    }
    await this.launcher.endProcesses(name);
    await within(STOP_MS, Promise.all(theirs.map(([, ended]) => ended)));
  }

  /** Stops an owner's process, also under a running call, and removes their folder and `HOME`. */
  async erase(owner: string | undefined): Promise<void> {
    const name = folderNameOf(owner);
    const theirs = this.remove(name, 'its user is erased', erased());
    for (const [{ released }] of theirs) released.resolve();
    const before = Promise.all([this.erasing.get(name), ...theirs.map(([, ended]) => ended)]);
    const erasure = before.then(() => this.launcher.erase(name));
    const ended = erasure.catch(noop);
    this.erasing.set(name, ended);
    await ended;
    if (this.erasing.get(name) === ended) this.erasing.delete(name);
    return erasure;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    for (const { placed } of this.waiting.values()) placed.reject(closed());
    this.waiting.clear();
    for (const slot of this.slots.values()) this.stop(slot, 'the service is closing');
    for (const { released } of this.stopping.keys()) released.resolve();
    await Promise.all(this.stopping.values());
  }

  /** Takes a user out of the line and the pool. Gives their processes that are ending, each with its end. */
  private remove(name: string, reason: string, refusal: Error): [Slot, Promise<void>][] {
    this.waiting.get(name)?.placed.reject(refusal);
    this.waiting.delete(name);
    const running = this.slots.get(name);
    if (running) this.stop(running, reason);
    return [...this.stopping].filter(([slot]) => slot.name === name);
  }

  private enqueue(name: string, context: AcpContext): Slot {
    const { user } = context;
    const placed = deferred();
    const starting = Promise.all([placed.promise, this.erasing.get(name)]).then(() =>
      this.start(slot, user),
    );
    const slot: Slot = {
      name,
      owner: CallContext.ownerOf(context),
      placed,
      starting,
      released: deferred(),
      calls: 0,
      cancelled: new Set(),
    };
    starting.catch(() => this.stop(slot, 'it did not start'));
    this.waiting.set(name, slot);
    return slot;
  }

  /** Gives free places, and then those of idle processes, to the users who have waited longest. */
  private placeWaiting(): void {
    for (const slot of this.waiting.values()) {
      if (this.slots.size >= this.settings.maxProcesses) {
        const unused = [...this.slots.values()].filter(({ calls }) => calls === 0);
        const idle = unused.find((each) => !isBusy(each)) ?? unused[0];
        // That gives its place to this user, and goes on down the line.
        return idle && this.stop(idle, 'its place is needed');
      }
      this.waiting.delete(slot.name);
      this.slots.set(slot.name, slot);
      slot.placed.resolve();
    }
  }

  private async waitForPlace({ placed }: Slot, signal: AbortSignal): Promise<void> {
    const { waitTimeout, maxProcesses } = this.settings;
    if (await within(waitTimeout, untilAborted(placed.promise, signal))) return;
    throw allBusy(maxProcesses);
  }

  private async start(slot: Slot, user: unknown): Promise<HostedProcess> {
    const isFull = this.slots.size + this.stopping.size > this.settings.maxProcesses;
    // The user's last process may hold a lock or a port that the next one needs.
    const inTheWay = [...this.stopping].filter(([{ name }]) => isFull || name === slot.name);
    await within(STOP_MS, Promise.all(inTheWay.map(([, ended]) => ended)));
    const process = (slot.process = await this.launcher.start(slot.name, user));
    this.logger.log(`Started ${this.label(slot)}`);
    // The next call starts another, with the user's variables as they are then.
    void process.lost.then(() => this.stop(slot, 'it was lost'));
    return process;
  }

  private async stopIfFolderIsGone(slot: Slot): Promise<void> {
    const isGone = await slot.starting.then((process) => process.hasLostFolder(), noop);
    if (isGone) this.stop(slot, 'its folder is gone');
  }

  private rest(slot: Slot): void {
    if (this.waiting.get(slot.name) === slot) this.waiting.delete(slot.name);
    if (this.slots.get(slot.name) !== slot) return slot.released.resolve();
    if (slot.isStuck) return this.stop(slot, 'it did not answer');
    this.slots.delete(slot.name);
    this.slots.set(slot.name, slot);
    slot.idleTimer = after(this.settings.idleTimeout, () =>
      this.stop(slot, 'it was idle'),
    )?.unref();
    this.placeWaiting();
  }

  private stop(slot: Slot, reason: string): void {
    if (this.slots.get(slot.name) !== slot) return;
    this.slots.delete(slot.name);
    clearTimeout(slot.idleTimer);
    // Closing a lost process would end its turns as cancelled, where they have to fail.
    if (slot.calls === 0) slot.released.resolve();
    const ended = slot.released.promise
      .then(() => slot.starting)
      .then(async (process) => {
        await process.close();
        this.logger.log(`Stopped ${this.label(slot)}: ${process.program.stopReason ?? reason}`);
      }, noop)
      .catch((error: unknown) => this.logger.error(error))
      .finally(() => this.stopping.delete(slot));
    this.stopping.set(slot, ended);
    this.placeWaiting();
  }

  private label({ name }: Slot): string {
    const agent = this.settings.name;
    return agent === 'gateway' ? `the agent of ${name}` : `the agent ${agent} of ${name}`;
  }
}

function isBusy({ calls, process }: Slot): boolean {
  return calls > 0 || process?.hasCommand() === true;
}
