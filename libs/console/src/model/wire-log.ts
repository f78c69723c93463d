import { PING } from '#portable';
import { Watched } from './watched.js';

const KEPT_MESSAGES = 500;
const KEPT_CHARACTERS = 20_000;

export type Direction = 'sent' | 'received';

export interface WireMessage {
  key: number;
  direction: Direction;
  time: Date;
  /** The method, which for an answer is its request's. */
  method: string;
  /** What tells it from its neighbours: the kind of update, or the request's id. */
  detail: string;
  isError: boolean;
  text: string;
  /** How many characters were cut off `text`. */
  omitted: number;
}

interface Envelope {
  id?: string | number | null;
  method?: string;
  params?: { update?: { sessionUpdate?: string } };
  error?: unknown;
}

/** The latest JSON-RPC messages, as they went over the socket. */
export class WireLog {
  private readonly kept = new Watched<WireMessage[]>([]);
  private count = 0;
  /** The requests that the page sends by the clock. They would push all others out. */
  private readonly routine = new Set<unknown>();
  /** While set, a `session/list` is such a request. */
  isPolling = false;
  private readonly unanswered = {
    sent: new Map<unknown, string>(),
    received: new Map<unknown, string>(),
  };

  get messages(): readonly WireMessage[] {
    return this.kept.value;
  }

  /** Gives the method of a message that it keeps. */
  record(
    direction: Direction,
    text: string,
    { id, method, params, error }: Envelope,
  ): string | undefined {
    const isRoutine = method === PING || (method === 'session/list' && this.isPolling);
    if (isRoutine) return void this.routine.add(id);
    if (direction === 'received' && method === undefined && this.routine.delete(id))
      return undefined;
    if (direction === 'sent' && method !== undefined) this.routine.delete(id);
    let detail = params?.update?.sessionUpdate ?? (id === undefined ? '' : `#${id}`);
    if (method === undefined) {
      const requests = this.unanswered[direction === 'sent' ? 'received' : 'sent'];
      method = requests.get(id) ?? '';
      requests.delete(id);
      detail = `${error ? 'error' : 'result'} ${detail}`;
    } else if (id !== undefined) {
      this.unanswered[direction].set(id, method);
    }
    const omitted = Math.max(0, text.length - KEPT_CHARACTERS);
    this.kept.value.push({
      key: this.count++,
      direction,
      time: new Date(),
      method,
      detail,
      isError: Boolean(error),
      // A slice alone would keep the whole text in memory.
      text: omitted ? structuredClone(text.slice(0, KEPT_CHARACTERS)) : text,
      omitted,
    });
    if (this.kept.value.length > KEPT_MESSAGES) this.kept.value.shift();
    this.kept.changed();
    return method;
  }

  clear(): void {
    this.kept.value.length = 0;
    this.kept.changed();
  }
}
