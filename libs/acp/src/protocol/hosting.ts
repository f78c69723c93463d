// What a hosted agent and its clients agree on. docs/extensions.md describes it.

/** Requests for a hosted session's files. The session has to be open on the connection. */
export const FILES = {
  /** In the `_meta` of the agent's capabilities, with a `FilesCapability`. */
  capability: 'nestjs-acp/files',
  /** `{ sessionId, path? }` gives a `FolderListing`. */
  list: '_nestjs-acp/files/list',
  /** `{ sessionId, path, offset? }` gives a `FilePart`. */
  read: '_nestjs-acp/files/read',
  /** `{ sessionId }` gives `SessionChanges`. */
  changes: '_nestjs-acp/files/changes',
} as const;

export interface FilesCapability {
  /** Whether each session has a folder of its own, and so has changes. */
  changes: boolean;
}

export interface FolderListing {
  /** The session's folder, as the agent names it in its tool calls. */
  root: string;
  entries: { name: string; type: 'file' | 'directory' | 'link' | 'other'; size: number }[];
  /** Whether the folder has more entries than these. */
  truncated: boolean;
}

export interface FilePart {
  /** The bytes from `offset` on, in base64. A large file takes several requests. */
  data: string;
  /** The whole file's size in bytes. */
  size: number;
}

export interface SessionChanges {
  /** What `git apply` takes. It is empty if nothing has changed. */
  patch: string;
  /** `base64` if a changed text file is not UTF-8. */
  encoding: 'utf8' | 'base64';
  /** What git said about files that the patch leaves out. */
  warning?: string;
}
