import { effect, type Signal, signal } from '@preact/signals';

/** Keys hold the page's path, so that the agents of one server don't share what is kept. */
export function storageKey(name: string, page = location.pathname): string {
  return `nestjs-acp ${page.replace(/\/$/, '')} ${name}`;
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

/** What this tab keeps that is not its user's own. */
const NOT_THE_USERS = ['token', 'inspector'].map((name) => storageKey(name));

/** The tab's storage for the client's undelivered prompts, which `forgetWriting` empties too. */
export const userStorage = {
  getItem: (name: string) => sessionStorage.getItem(storageKey(name)),
  setItem: (name: string, text: string) => sessionStorage.setItem(storageKey(name), text),
  removeItem: (name: string) => sessionStorage.removeItem(storageKey(name)),
};

/** Deletes all that the user wrote in this tab: drafts, forms and undelivered prompts. */
export function forgetWriting(): void {
  for (const key of Object.keys(sessionStorage)) {
    if (key.startsWith(storageKey('')) && !NOT_THE_USERS.includes(key)) {
      sessionStorage.removeItem(key);
    }
  }
}

/** Deletes all that the consoles of this server keep in this tab, but for their layout. */
export function forgetTab(): void {
  for (const key of Object.keys(sessionStorage)) {
    if (/^nestjs-acp (\/\S*)? (?!inspector$)/.test(key)) sessionStorage.removeItem(key);
  }
}
