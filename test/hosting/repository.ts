import { execFileSync } from 'node:child_process';
import { scratchFolder } from '../support/process.js';

/** A git repository with one commit. `run` runs a shell line in it. */
export function scratchRepository() {
  const path = scratchFolder();
  const run = (line, input?) =>
    execFileSync('sh', ['-ec', line], { cwd: path, input, encoding: 'utf8' }).trim();
  run(`git init -q -b trunk; git config user.name a; git config user.email a@example.com
    echo old >a.txt; seq 50 >b.txt; echo gone >c.txt; echo '*.log' >.gitignore; git add .; git commit -qm first`);
  return { path, run };
}
