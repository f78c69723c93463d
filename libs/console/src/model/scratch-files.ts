import type { ReadTextFileRequest } from '@agentclientprotocol/sdk';
import { signal } from '@preact/signals';
import { RequestError } from 'nestjs-acp/browser';
import { INTERNAL, NOT_FOUND } from './errors.js';
import { normalized } from './paths.js';
import { Watched } from './watched.js';

/** The files that the agent reads and writes. They are kept in this browser, and on no disk. */
export class ScratchFiles {
  /** The path of the file that the user has open. */
  readonly chosen = signal<string | undefined>(undefined);
  private readonly storage: Watched<Storage>;
  /** The files that the user has deleted since the page was loaded, the latest last. */
  private readonly deleted = signal<readonly { path: string; text: string }[]>([]);

  /** @param prefix What the files' keys start with. */
  constructor(
    storage: Storage,
    private readonly prefix: string,
  ) {
    this.storage = new Watched(storage);
    // Another tab has written.
    addEventListener('storage', () => this.storage.changed());
  }

  get paths(): string[] {
    return Object.keys(this.storage.value)
      .filter((key) => key.startsWith(this.prefix))
      .map((key) => key.slice(this.prefix.length))
      .sort();
  }

  has(path: string): boolean {
    return this.prefix + normalized(path) in this.storage.value;
  }

  textOf(path: string): string | undefined {
    return this.storage.value.getItem(this.prefix + normalized(path)) ?? undefined;
  }

  read({ path, line, limit }: ReadTextFileRequest): string {
    const text = this.textOf(path);
    if (text === undefined)
      throw new RequestError(NOT_FOUND, `Resource not found: ${path}`, { uri: path });
    const start = Math.max((line ?? 1) - 1, 0);
    return text
      .split(/(?<=\n)/)
      .slice(start, start + (limit ?? Infinity))
      .join('');
  }

  write(path: string, text: string): void {
    try {
      this.storage.value.setItem(this.prefix + normalized(path), text);
    } catch {
      throw new RequestError(INTERNAL, `The browser’s storage has no room for ${path}.`);
    }
    this.storage.changed();
  }

  /** The path of the file that `undo()` brings back. One that was written again stays as it is. */
  get undoable(): string | undefined {
    return this.deleted.value.findLast(({ path }) => !this.has(path))?.path;
  }

  undo(): void {
    const { undoable } = this;
    const file = this.deleted.value.findLast(({ path }) => path === undoable);
    if (file) this.write(file.path, file.text);
    this.deleted.value = this.deleted.value.filter((other) => other !== file);
  }

  delete(path: string): void {
    this.deleted.value = [...this.deleted.value, { path, text: this.textOf(path) ?? '' }];
    this.storage.value.removeItem(this.prefix + normalized(path));
    this.storage.changed();
  }
}
