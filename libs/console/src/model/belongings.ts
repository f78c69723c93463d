import type { Signal } from '@preact/signals';
import { remembered, storageKey } from './remembered.js';
import { ScratchFiles } from './scratch-files.js';

interface Address {
  id: string;
  cwd: string;
}

/** What the browser keeps for one user from visit to visit. */
export class Belongings {
  readonly files: ScratchFiles;
  /** The folder for new sessions. */
  readonly folder: Signal<string>;
  /** The address of the session that was open last, where a new tab starts. */
  private readonly last: Signal<string>;

  /** @param tag The server's name for the user. Without one, whoever has `storage` has them. */
  constructor(
    readonly storage: Storage,
    readonly tag = '',
  ) {
    const scope = tag && `user:${tag} `;
    this.files = new ScratchFiles(storage, storageKey(`${scope}file `));
    this.folder = remembered(storage, `${scope}cwd`, '/workspace');
    this.last = remembered(storage, `${scope}last`);
  }

  /** The session that the page's address names. */
  get addressed(): Address {
    const address = new URLSearchParams(location.hash.slice(1) || this.last.value);
    return { id: address.get('session') ?? '', cwd: address.get('cwd') ?? this.folder.value };
  }

  setAddress({ id, cwd }: Address): void {
    this.last.value = String(new URLSearchParams({ session: id, cwd }));
    history.replaceState(null, '', `#${this.last.value}`);
  }
}

/** Deletes the user's belongings at every agent of this server, and those at this one that are nobody's. */
export function deleteBelongings(tag: string): void {
  const unowned = ['file ', 'cwd', 'last'].map((name) => storageKey(name));
  for (const key of Object.keys(localStorage)) {
    if (key.includes(` user:${tag} `) || unowned.some((start) => key.startsWith(start)))
      localStorage.removeItem(key);
  }
}
