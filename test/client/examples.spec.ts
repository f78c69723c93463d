import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { ask } from '../examples/client-builder.js';
import { JobRunner, JobsModule } from '../examples/client-factory.js';
import { ReviewModule, ReviewService } from '../examples/client-module.js';
import { cwd, listen, scratch, sdkAgent, start } from './support.js';

// The examples start `gemini`. Here that is the scripted agent.
beforeEach(async () => {
  const { command, args } = (await sdkAgent('subprocess')).transport;
  const bin = scratch();
  const line = [command, ...args].map((word) => `'${word}'`).join(' ');
  writeFileSync(join(bin, 'gemini'), `#!/bin/sh\nexec ${line}\n`, { mode: 0o755 });
  vi.stubEnv('PATH', bin + delimiter + process.env.PATH);
});
afterEach(() => void vi.unstubAllEnvs());

it('runs the example of a registered client', async () => {
  const app = await start({ imports: [ReviewModule] });
  expect(await app.get(ReviewService).review(cwd)).toBe('Echo: Review the last commit');
});

it('runs the example of the factory', async () => {
  const app = await start({ imports: [JobsModule] });
  expect(await app.get(JobRunner).run(cwd, 'Build')).toBe('Echo: Build');
});

it('runs the example of the builder, on its second transport', async () => {
  const { address } = await listen((_request, response) => response.writeHead(503).end());
  const printed = [];
  expect(await ask(`ws://${address}`, 'Why?', (text) => printed.push(text))).toBe('end_turn');
  expect(printed).toEqual(['Echo: Why?']);
});
