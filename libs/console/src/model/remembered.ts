import { effect, type Signal, signal } from '@preact/signals';

/** Keys hold the page's path, so that the agents of one server don't share what is kept. */
export function storageKey(name: string): string {
  return `nestjs-acp ${location.pathname.replace(/\/$/, '')} ${name}`;
}

/** A text that outlasts a reload. */
export function remembered(storage: Storage, name: string, initial = ''): Signal<string> {
  const key = storageKey(name);
  const text = signal(storage.getItem(key) ?? initial);
  effect(() => {
    try {
      if (text.value === initial) storage.removeItem(key);
      else storage.setItem(key, text.value);
    } catch {
      // The storage is full. The text still holds until the page is left.
    }
  });
  return text;
}
