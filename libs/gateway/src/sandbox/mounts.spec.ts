import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { scratchFolder } from '../../../../test/support/process.js';
import { readOnlyMounts } from './mounts.js';

describe.skipIf(process.platform === 'win32')('readOnlyMounts()', () => {
  function mountsOf(readable, hidden = []) {
    const root = scratchFolder();
    const at = (path) => join(root, path);
    mkdirSync(at('app/lib'), { recursive: true });
    for (const name of ['a.db', 'a.db-wal', 'a.dbx']) writeFileSync(at(`app/${name}`), '');
    symlinkSync('app', at('link'));
    return readOnlyMounts(readable.map(at), hidden.map(at)).join(' ').replaceAll(root, '');
  }

  it('mounts a folder once, and nothing that is missing', () => {
    expect(mountsOf(['app/lib', 'app', 'missing'])).toBe('--ro-bind-try /app /app');
  });

  it('keeps a link a link', () => {
    expect(mountsOf(['link/lib'])).toBe('--symlink app /link --ro-bind-try /app/lib /app/lib');
  });

  it('leaves out a hidden file with its journal, by whichever path it is named', () => {
    expect(mountsOf(['app'], ['link/a.db'])).toBe(
      '--dir /app --ro-bind-try /app/a.dbx /app/a.dbx --ro-bind-try /app/lib /app/lib',
    );
  });
});
