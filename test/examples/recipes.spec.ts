import { existsSync } from 'node:fs';
import { Test } from '@nestjs/testing';
import { AcpModule } from 'nestjs-acp';
import { createTestClient } from 'nestjs-acp/testing';
import { expect, it, onTestFinished, vi } from 'vitest';
import * as recipes from './recipes.js';

async function appWith({ imports = [], providers = [] }) {
  const app = await Test.createTestingModule({
    imports: [AcpModule.forRoot(), ...imports],
    providers,
  }).compile();
  onTestFinished(() => app.close());
  return app;
}
const clientOf = async (agent, options?) =>
  createTestClient(await appWith({ providers: [agent] }), options);

it('runs the tests only with permission', async () => {
  const options = { permissions: [true, false], commands: { 'npm test': 'ok' } };
  const client = await clientOf(recipes.CheckerAgent, options);
  expect((await client.prompt('Check')).text).toBe('They pass.');
  expect(await client.prompt('Check')).toMatchObject({ text: '', stopReason: 'end_turn' });
  expect(client.commands).toHaveLength(1);
});

it('lets the user choose', async () => {
  const onPermission = ({ options }) => options.find(({ name }) => name === 'staging').optionId;
  const client = await clientOf(recipes.DeployerAgent, { permissions: [false], onPermission });
  expect((await client.prompt('Deploy')).text).toBe('Nothing was deployed.');
  expect((await client.prompt('Deploy')).text).toBe('Deploying to staging.');
});

it('shows a plan, and asks with a form', async () => {
  const onElicitation = () => ({ action: 'accept', content: { version: '2.0' } });
  const client = await clientOf(recipes.ReleaserAgent, { onElicitation });
  expect(await client.prompt('Release')).toMatchObject({
    text: 'Publishing 2.0.',
    plan: [{ status: 'in_progress' }, { content: 'Publish', status: 'pending' }],
  });
});

it('offers a setting', async () => {
  const client = await clientOf(recipes.TunableAgent);
  expect((await client.prompt('Status')).text).toBe('Fine.');
  await client.session.setConfigOption('style', 'full');
  expect((await client.prompt('Status')).text).toBe('All twelve servers are up.');
});

it('signs the user in', async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  await expect(clientOf(recipes.KeyedAgent, { auth: 'key' })).rejects.toThrow('Set OPS_KEY.');
  vi.stubEnv('OPS_KEY', 'secret');
  const client = await clientOf(recipes.KeyedAgent, { auth: 'key' });
  expect((await client.prompt('Hi')).text).toBe('You are signed in.');
});

it('shows progress, and stops on a cancel', async () => {
  const client = await clientOf(recipes.WatcherAgent);
  const turn = client.prompt('Watch');
  await expect.poll(() => JSON.stringify(client.updates)).toContain('0 of 10 minutes');
  turn.cancel();
  expect((await turn).stopReason).toBe('cancelled');
});

it('offers a command', async () => {
  const client = await clientOf(recipes.CommandsAgent);
  expect((await client.prompt('/status')).text).toBe('All is well.');
  expect(client.session.commands).toMatchObject([{ name: 'status' }]);
});

it('keeps a count and a folder for the session', async () => {
  const client = await clientOf(recipes.ScratchAgent);
  const folder = (await client.prompt('One')).text.split(' works in ')[1];
  expect((await client.prompt('Two')).text).toBe(`Turn 2 works in ${folder}`);
  expect(existsSync(folder)).toBe(true);
  await client.close();
  await expect.poll(() => existsSync(folder)).toBe(false);
});

it("limits each user's prompts", async () => {
  const app = await appWith({ imports: [recipes.LimitedModule] });
  const ada = await createTestClient(app, { user: { sub: 'ada' } });
  for (let count = 0; count < 10; count++) await ada.prompt('Go');
  await expect(ada.prompt('Go')).rejects.toMatchObject({ code: 429 });
  const bob = await createTestClient(app, { user: { sub: 'bob' } });
  expect((await bob.prompt('Go')).text).toBe('Done.');
});
