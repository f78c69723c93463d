import { posix, win32 } from 'node:path';

// Paths are the client's, whose operating system may not be ours.
const WINDOWS_ROOT = /^(?:[A-Za-z]:[\\/]|\\\\[^\\])/;

/** Whether `path` is absolute in POSIX, drive or UNC form. */
export function isAbsolutePath(path: string): boolean {
  return path.startsWith('/') || WINDOWS_ROOT.test(path);
}

/** `path` itself if it is absolute, else the same path under `cwd`. */
export function resolvePath(cwd: string, path: string): string {
  if (isAbsolutePath(path)) return path;
  return (WINDOWS_ROOT.test(cwd) ? win32 : posix).resolve(cwd, path);
}
