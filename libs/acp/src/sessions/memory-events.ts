import type { SessionKey, StoredSessionEvent } from './session-store.js';

/** One session's events, the oldest first. `dueAt` and `attempts` are the oldest's. */
interface EventQueue {
  key: string;
  agent: string;
  events: [StoredSessionEvent, ...StoredSessionEvent[]];
  dueAt: number;
  attempts: number;
}

/** The memory store's undelivered events. */
export class MemoryEvents {
  private readonly bySession = new Map<string, EventQueue>();
  private readonly byTakenEvent = new Map<string, EventQueue>();

  add({ agent, id }: SessionKey, event: StoredSessionEvent): void {
    const key = JSON.stringify([agent, id]);
    const queue = this.bySession.get(key);
    if (queue) queue.events.push(event);
    else this.bySession.set(key, { key, agent, events: [event], dueAt: Date.now(), attempts: 0 });
  }

  take(
    agents: readonly string[],
    limit: number,
    ms: number,
  ): (StoredSessionEvent & { attempts: number })[] {
    const now = Date.now();
    return [...this.bySession.values()]
      .filter(({ agent, dueAt }) => dueAt <= now && agents.includes(agent))
      .sort((a, b) => a.dueAt - b.dueAt)
      .slice(0, limit)
      .map((queue) => {
        const [{ id, data }] = queue.events;
        queue.dueAt = now + ms;
        this.byTakenEvent.set(id, queue);
        return { id, data, attempts: ++queue.attempts };
      });
  }

  settle(id: string, retryMs?: number): void {
    const queue = this.byTakenEvent.get(id);
    if (!queue) return;
    queue.dueAt = Date.now() + (retryMs ?? 0);
    if (retryMs !== undefined) return;
    this.byTakenEvent.delete(id);
    queue.attempts = 0;
    if (queue.events.length === 1) this.bySession.delete(queue.key);
    else queue.events.shift();
  }
}
