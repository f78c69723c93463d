import { spawnSync } from 'node:child_process';

/** CI installs bubblewrap, and must not skip. */
export const skipSandbox =
  !process.env.REQUIRE_BUBBLEWRAP &&
  spawnSync('bwrap', ['--unshare-all', '--ro-bind', '/', '/', 'true']).status !== 0;
