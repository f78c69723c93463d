import { signal } from '@preact/signals';
import type { BrowserAgent } from 'nestjs-acp/browser';
import {
  ErrorCode,
  type FilePart,
  FILES,
  type FolderListing,
  type SessionChanges,
} from '#portable';
import { hasCode } from './errors.js';
import type { Place } from './paths.js';

type Bytes = Uint8Array<ArrayBuffer>;

export interface FolderChanges extends Pick<SessionChanges, 'warning'> {
  patch: Bytes;
}

/** The folder on the server in which a hosted session works. Paths are relative to it. */
export class SessionFolder {
  /** Its path as the agent names it. It is empty until the agent has said. */
  readonly root = signal('');
  /** What the user has open. A path that ends with a slash is known to be a folder. */
  readonly place = signal<Place>({ path: '' });

  constructor(
    private readonly agent: BrowserAgent,
    private readonly sessionId: string,
  ) {}

  async list(path: string): Promise<FolderListing> {
    const listing = await this.request<FolderListing>(FILES.list, { path });
    this.root.value = listing.root;
    return listing;
  }

  /** A folder's entries, or the start of a file. */
  async look(path: string): Promise<FolderListing | FilePart> {
    if (path === '' || path.endsWith('/')) return this.list(path);
    return this.request<FilePart>(FILES.read, { path }).catch((error: unknown) => {
      if (hasCode(error, ErrorCode.invalidParams)) return this.list(path);
      throw error;
    });
  }

  async readWhole(path: string): Promise<Blob> {
    let whole = new Blob();
    for (let size; whole.size !== size;) {
      const part: FilePart = await this.request(FILES.read, { path, offset: whole.size });
      size ??= part.size;
      if (part.size !== size || (!part.data && size > 0))
        throw new Error('The file changed while it was read. Try again.');
      whole = new Blob([whole, bytesOf(part.data)]);
    }
    return whole;
  }

  async changes(): Promise<FolderChanges> {
    const { patch, encoding, warning } = await this.request<SessionChanges>(FILES.changes, {});
    const bytes = encoding === 'base64' ? bytesOf(patch) : new TextEncoder().encode(patch);
    return { patch: bytes, warning };
  }

  private request<Result>(method: string, params: object): Promise<Result> {
    return this.agent.request(method, { ...params, sessionId: this.sessionId });
  }
}

export function bytesOf(base64: string): Bytes {
  return Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));
}
