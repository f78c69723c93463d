import { pathToFileURL } from 'node:url';
import { beforeAll, describe } from 'vitest';
import { install, repository, runsTheFirstAgent, scratch, TYPESCRIPT } from './checks.js';

const app = scratch('git');

describe('a git URL', () => {
  // npm builds the clone with its dev dependencies, and may have to compile better-sqlite3 for it.
  const env = { CFLAGS: '-O0', CXXFLAGS: '-O0' };
  beforeAll(() => install(app, [`git+${pathToFileURL(repository).href}`, ...TYPESCRIPT], { env }));

  runsTheFirstAgent(app);
});
