import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AcpClient } from 'nestjs-acp';
import { sandbox } from 'nestjs-acp/gateway';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { scratchFolder } from '../support/process.js';
import { skipSandbox } from './bubblewrap.js';
import { listen } from './listen.js';
import { SHELL_AGENT } from './support.js';

const { command, args } = SHELL_AGENT;

async function connect(transport) {
  const client = await AcpClient.builder()
    .withTransport({ command, args, ...transport })
    .streamingErrorHandler(() => {})
    .build();
  onTestFinished(() => client.close());
  return client;
}

describe.skipIf(skipSandbox)("a client's subprocess in the sandbox", () => {
  it('writes only to its folder and HOME, uses a key without having it, and has limits', async () => {
    const [cwd, outside, model] = [scratchFolder(), scratchFolder(), await listen()];
    writeFileSync(join(outside, 'secret'), 'secret');
    vi.stubEnv('ANTHROPIC_API_KEY', 'sk-real');
    onTestFinished(() => void vi.unstubAllEnvs());
    const keys = { ANTHROPIC_API_KEY: { value: 'sk-real', upstream: model.url } };
    const home = join(outside, 'home');
    const client = await connect({
      cwd,
      inheritEnv: true,
      sandbox: sandbox({ keys, home, processes: 10 }),
    });
    const run = async (line) => (await (await client.newSession({ cwd })).prompt(line)).text;

    expect(await run(`touch ~/kept ${outside}/new; cat ${outside}/secret`)).toContain(
      'No such file',
    );
    expect([existsSync(join(outside, 'new')), existsSync(join(home, 'kept'))]).toEqual([
      false,
      true,
    ]);
    expect(await run(`env | grep -c sk-real; curl -s ${model.url}`)).toBe('0\n');
    await expect(run('for i in $(seq 12); do sleep 600 & done; wait')).rejects.toThrow(
      /shell-agent.mjs" was stopped: it passed its limit of 10 processes/,
    );
    await run('curl -s $ANTHROPIC_BASE_URL/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" >answer');
    expect(readFileSync(join(cwd, 'answer'), 'utf8')).toBe('reached');
    expect(model.requests.map(({ headers }) => headers['x-api-key'])).toEqual(['sk-real']);
  });

  it('needs a folder', async () => {
    await expect(connect({ sandbox: sandbox() })).rejects.toThrow(
      'needs the transport to have a cwd',
    );
  });
});

it('never runs unconfined for a sandbox that is given wrongly', async () => {
  for (const given of [true, { network: false }, sandbox])
    await expect(connect({ cwd: '.', sandbox: given })).rejects.toThrow('must come from sandbox()');
  expect(() => sandbox({ netwrk: false } as any)).toThrow('"netwrk"');
});
