import { randomUUID } from 'node:crypto';
import type { SessionEventBase, SessionEvents, SessionEventType } from '../api/events.js';

export type AppEvent = SessionEvents[SessionEventType];

/** The session that an event is about. */
export type EventSubject = Pick<AppEvent, 'agent' | 'owner' | 'sessionId'>;

/** What an event of one type has that others don't. */
export type EventDetails<Type extends SessionEventType> = Omit<
  SessionEvents[Type],
  keyof SessionEventBase<Type>
>;

export interface EventHandler {
  /** Where it is, for messages: `Inbox.notify`. */
  readonly label: string;
  handle(event: AppEvent): unknown;
}

export function eventOf<Type extends SessionEventType>(
  type: Type,
  subject: EventSubject,
  details: EventDetails<Type>,
): AppEvent {
  const base = { id: randomUUID(), type, at: new Date().toISOString(), ...subject };
  return { ...base, ...details } as AppEvent;
}

/** The application's handlers of session events. */
export class EventHandlers {
  private readonly byType = new Map<string, EventHandler[]>();

  get isEmpty(): boolean {
    return this.byType.size === 0;
  }

  add(type: SessionEventType, handler: EventHandler): void {
    this.byType.set(type, [...(this.byType.get(type) ?? []), handler]);
  }

  has(type: SessionEventType): boolean {
    return this.byType.has(type);
  }

  /** Gives each handler its own copy of an event, and tells of those that throw. Resolves with whether none did. */
  async deliver(json: string, onError: (where: string, error: unknown) => void): Promise<boolean> {
    const { type, id } = JSON.parse(json) as AppEvent;
    const calls = (this.byType.get(type) ?? []).map(async (handler) => {
      try {
        await handler.handle(JSON.parse(json) as AppEvent);
        return true;
      } catch (error) {
        onError(`${handler.label} failed on the event ${id}`, error);
        return false;
      }
    });
    return (await Promise.all(calls)).every(Boolean);
  }
}
