import { existsSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { manifest, root } from '../manifest.js';
import { Folder } from './folder.js';

/** Vitest's global set-up: commits the working tree to a new repository, and packs that. */
export default async function pack({ provide }) {
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'acp-package-')));
  const repository = new Folder(join(scratch, 'repository'));
  const files = await new Folder(root).run('git', ['ls-files', '-zco', '--exclude-standard']);
  for (const file of files.split('\0')) {
    if (file && existsSync(join(root, file))) repository.copy(file, file);
  }
  const settings = ['user.name=test', 'user.email=test@example.com', 'commit.gpgsign=false'];
  const git = (...args) =>
    repository.run('git', [...settings.flatMap((it) => ['-c', it]), ...args]);
  await git('init');
  await git('add', '.');
  await git('commit', '-m', 'The working tree');
  symlinkSync(join(root, 'node_modules'), join(repository.path, 'node_modules'));
  await repository.npm('pack', '--pack-destination', scratch);

  provide('scratch', scratch);
  provide('repository', repository.path);
  provide('tarball', join(scratch, `${manifest.name}-${manifest.version}.tgz`));
  return () => rmSync(scratch, { recursive: true, force: true });
}
