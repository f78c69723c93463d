/** A file, and perhaps a line in it. */
export interface Place {
  path: string;
  line?: number | null;
}

export function isAbsolute(path: string): boolean {
  return /^(?:[\\/]|[A-Za-z]:[\\/])/.test(path);
}

/** One spelling for each file: forward slashes, and no `.` or `..`. */
export function normalized(path: string): string {
  const [root, ...names] = path.split(/[\\/]/);
  const kept: string[] = [];
  for (const name of names) {
    if (name === '..') kept.pop();
    else if (name && name !== '.') kept.push(name);
  }
  return [root, ...kept].join('/');
}

/** `path` as seen from `cwd`, if it is inside. */
export function shortPath(path: string, cwd: string): string {
  const folder = `${normalized(cwd)}/`;
  return normalized(path).startsWith(folder) ? normalized(path).slice(folder.length) : path;
}

/** The file that a link's address names, as `src/a.ts:12`, `/work/a.ts#L12` or `file:///work/a.ts` do. */
export function placeIn(url: string): Place | undefined {
  const [, path, line] = /^(?:file:\/\/)?([^:#?]+)(?:(?::|#L)(\d+)[-:\dLC]*|#.*)?$/.exec(url) ?? [];
  if (!path || path.startsWith('//')) return undefined;
  try {
    return { path: decodeURIComponent(path), line: line ? Number(line) : undefined };
  } catch {
    return undefined;
  }
}

/** `path` as an absolute one. */
export function resolved(path: string, cwd: string): string {
  return normalized(isAbsolute(path) ? path : `${cwd}/${path}`);
}
