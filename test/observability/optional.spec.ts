import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { fixture } from '../client/support.js';
import { built, startProcess } from '../support/process.js';

/** Runs one turn in a process of its own, and gives what that printed. */
async function runWith(preload, env = {}) {
  const agent = startProcess([...preload, built('fixtures/agent-and-client.js'), 'memory'], {
    env,
  });
  agent.keepStdout();
  expect(await agent.exited).toMatchObject({ code: 0 });
  return agent.output;
}

const probe = ['--import', fixture('telemetry-probe.mjs')];

it('never loads the API while no SDK is registered', async () => {
  expect((await runWith(probe)).stderr).toBe('API loaded: false\n');
});

it('warns once and carries on when an SDK is registered and the API is missing', async () => {
  const { stderr } = await runWith(probe, { HIDE_API: '1' });
  expect(stderr.match(/Run: npm install @opentelemetry\/api/g)).toHaveLength(1);
});

it("reports to the manual's preloaded SDK", async () => {
  // It has no types to strip.
  const example = fileURLToPath(new URL('../examples/observability-sdk.ts', import.meta.url));
  const source = readFileSync(example, 'utf8').replace(/@opentelemetry[\w/-]+/, (name) =>
    import.meta.resolve(name),
  );
  const { stdout } = await runWith([
    '--import',
    `data:text/javascript,${encodeURIComponent(source)}`,
  ]);
  expect(stdout.match(/^ {2}name: 'invoke_agent/gm)).toHaveLength(2);
});

it('has typings that name neither OpenTelemetry nor terminus', () => {
  const files = new Set(
    ['acp/index', 'acp/internal', 'a2a/index', 'testing/index'].map((name) =>
      built(`libs/${name}.d.ts`),
    ),
  );
  for (const file of files) {
    for (const [, name] of readFileSync(file, 'utf8').matchAll(/(?:from |import\()['"]([^'"]+)/g)) {
      expect(name, file).not.toMatch(/opentelemetry|terminus/);
      if (name.startsWith('.')) files.add(join(dirname(file), name.replace(/js$/, 'd.ts')));
    }
  }
});
