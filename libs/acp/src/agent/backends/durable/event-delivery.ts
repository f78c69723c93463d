import { every, noop, within } from '../../../protocol/async.js';
import { stackOf } from '../../../protocol/log.js';
import type { StoredSessionEvent } from '../../../sessions/session-store.js';
import type { Environment } from '../../core/environment.js';
import type { AppEvent } from '../../core/event-handlers.js';
import { PendingWork } from '../../core/pending-work.js';
import type { Store } from './guarded-store.js';
import { LEASE_MS } from './history-writer.js';
import { StorePoller } from './store-poller.js';

const MOST_AT_ONCE = 256;
/** A handler that takes this long has failed, and must not hold its session's later events forever. */
const HANDLER_MS = 300_000;
const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 600_000;
/** During a deploy, only some replicas may have an event's handler. After this many tries, none has. */
const MOST_UNHANDLED = 10;

export function storedEvent(event: AppEvent): StoredSessionEvent {
  return { id: event.id, data: JSON.stringify(event) };
}

/** Gives the stored events to the application's handlers: each at least once, and a session's in order. */
export class EventDelivery {
  private agents: readonly string[] | undefined;
  private readonly poller: StorePoller;
  private readonly work = new PendingWork();
  private running = 0;
  private isGivenUp = false;

  constructor(
    private readonly environment: Environment,
    private readonly store: Store,
  ) {
    this.poller = new StorePoller(this.work, () => this.take());
  }

  start(agents: readonly string[]): void {
    if (this.environment.eventHandlers.isEmpty) return;
    this.agents = agents;
    this.poller.start();
  }

  /** Running handlers get `shutdownTimeout`, at the same time as the turns. */
  async stop(): Promise<void> {
    const { settings, log } = this.environment;
    this.agents = undefined;
    this.poller.stop();
    this.isGivenUp = !(await within(settings.shutdownTimeout, this.work.done()));
    if (this.isGivenUp && this.running > 0)
      log.warn("The shutdown goes on without an event's handler. That event will come again");
  }

  /** Asks the store now. */
  look(): void {
    this.poller.look();
  }

  private async take(): Promise<void> {
    const room = MOST_AT_ONCE - this.running;
    if (!this.agents || room === 0) return;
    for (const event of await this.store.takeEvents(this.agents, room, LEASE_MS))
      this.work.add(this.deliver(event));
  }

  private async deliver(event: StoredSessionEvent & { attempts: number }): Promise<void> {
    const { store } = this;
    const { id, attempts } = event;
    const pause = Math.min(FIRST_PAUSE_MS * 2 ** (attempts - 1), LONGEST_PAUSE_MS);
    // Other replicas get it soon after this one has died, and not while it lives.
    const renewal = every(LEASE_MS / 4, () => {
      if (this.isGivenUp) clearInterval(renewal);
      else store.settleEvent(id, LEASE_MS).catch(noop);
    });
    this.running++;
    try {
      const isDone = await this.handle(event, pause);
      clearInterval(renewal);
      await store.settleEvent(id, isDone ? undefined : pause);
      if (isDone) this.look();
    } finally {
      clearInterval(renewal);
      this.running--;
    }
  }

  private async handle(
    { id, data, attempts }: StoredSessionEvent & { attempts: number },
    pause: number,
  ): Promise<boolean> {
    const { eventHandlers, log } = this.environment;
    if (!eventHandlers.has((JSON.parse(data) as AppEvent).type)) return attempts >= MOST_UNHANDLED;
    const next = `That was try ${attempts}, and the next is in ${pause / 1000} s`;
    const handling = eventHandlers.deliver(data, (where, error) =>
      log.error(`${where}. ${next}`, stackOf(error)),
    );
    if (await within(HANDLER_MS, handling)) return handling;
    log.error(`A handler took over ${HANDLER_MS / 1000} s for the event ${id}. ${next}`);
    return false;
  }
}
