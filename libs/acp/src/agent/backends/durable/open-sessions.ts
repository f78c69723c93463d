import { WeakValueMap } from './weak-value-map.js';

/**
 * The one object that stands for each stored session in this process. One that is no longer live is
 * found again for as long as the application keeps its `session`, which so never goes stale.
 */
export class OpenSessions<Storage extends { readonly topic: string }> {
  /** By topic. */
  readonly live = new Map<string, Storage>();
  private readonly known = new WeakValueMap<Storage>();

  get(topic: string): Storage | undefined {
    return this.live.get(topic) ?? this.known.get(topic);
  }

  add(storage: Storage): void {
    this.known.set(storage.topic, storage);
    this.live.set(storage.topic, storage);
  }

  setLive(storage: Storage, isLive: boolean): void {
    if (this.get(storage.topic) !== storage) return;
    if (isLive) this.live.set(storage.topic, storage);
    else this.live.delete(storage.topic);
  }

  remove(storage: Storage): void {
    if (this.get(storage.topic) !== storage) return;
    this.live.delete(storage.topic);
    this.known.delete(storage.topic);
  }
}
