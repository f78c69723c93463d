import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, it, onTestFinished } from 'vitest';
import { fromProc, fromPs } from './process-table.js';

it.each(process.platform === 'linux' ? [fromProc, fromPs] : [fromPs])(
  'finds a process with its parent, group and variables: %o',
  async (list) => {
    const child = spawn('sleep', ['120'], { detached: true, env: { ...process.env, MARK: '1' } });
    onTestFinished(() => void child.kill());
    await once(child, 'spawn');
    const entry = list().find(({ pid }) => pid === child.pid);
    expect(entry).toMatchObject({ parent: process.pid, group: child.pid });
    expect([entry.variable('MARK'), entry.variable('ARK')]).toEqual(['1', undefined]);
  },
);
