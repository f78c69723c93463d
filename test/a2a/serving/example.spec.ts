import { execSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { built, startProcess } from '../../support/process.js';
import { brief } from './support.js';

it("answers the manual's curl", async () => {
  const address = await startProcess([built('examples/a2a-serve.js')], {
    env: { PORT: '0' },
  }).address();
  const [command] = /^curl [^`]+/m.exec(readFileSync('docs/a2a-server.md', 'utf8'))!;
  const output = execSync(command.replace('127.0.0.1:3000', address!), {
    stdio: 'pipe',
    env: { PATH: process.env.PATH },
  });

  expect(brief(JSON.parse(String(output)).task)).toBe('completed: Echo: Hello');
});
