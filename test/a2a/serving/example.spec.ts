import { execSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { built, startProcess } from '../../support/process.js';
import { brief } from './support.js';

it("answers the manual's curl, also with new words", async () => {
  const address = await startProcess([built('examples/a2a-serve.js')], {
    env: { PORT: '0' },
  }).address();
  const [command] = /^curl [^`]+/m.exec(readFileSync('docs/a2a-server.md', 'utf8'))!;
  const curl = (words) => {
    const line = command.replace('127.0.0.1:3000', address!).replace('Hello', words);
    const output = execSync(line, { stdio: 'pipe', env: { PATH: process.env.PATH } });
    return brief(JSON.parse(String(output)).task);
  };

  expect([curl('Hello'), curl('Bye')]).toEqual(['completed: Echo: Hello', 'completed: Echo: Bye']);
});
