import { readdirSync } from 'node:fs';
import { memoryStore } from 'nestjs-acp';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { agentOf } from '../agent/support.js';
import { PIXEL } from '../fixtures/mcp-server.mjs';
import { startApp } from '../support/app.js';
import { scratchFolder } from '../support/process.js';
import { command, isRunning, webServer } from './support.js';

const NAMES = ['echo', 'picture', 'fail', 'facts', 'hang', 'die', 'spawn', 'grow'];

/** A session that names these servers, of a client that is local or on the network. */
async function sessionWith(
  mcpServers,
  { mcp = true, isLocal = true, cwd = '/work', store }: any = {},
) {
  let handle;
  const agent = agentOf({
    options: { name: 'test', mcp },
    onPrompt: (request, turn) => handle(turn),
  });
  const acp = { agents: { test: agent }, ...(store && { sessions: { store } }) };
  const network = { platform: 'express', acp: { ...acp, identify: () => ({ id: 'ada' }) } };
  const { logs, connect, close: shutDown } = await startApp(isLocal ? { acp } : network);
  const peer = await connect({ path: '/acp/test' });
  const sessionId = await peer.newSession({ cwd, mcpServers });
  return {
    logs,
    peer,
    shutDown,
    close: async () => peer.close(),
    reopen: (named) => peer.load(sessionId, { cwd, mcpServers: named }),
    cancel: () => peer.cancel(sessionId),
    /** Runs `work` in a turn, with that turn's tools. */
    async use(work: any = (tools) => tools) {
      let outcome;
      handle = async (turn) => {
        const tools = await turn.mcpTools();
        const call = (name, input?) => tools.find((it) => it.name === name).call(input);
        await (outcome = (async () => work(tools, call, turn))()).catch(() => {});
      };
      await peer.prompt(sessionId, 'Go');
      return outcome;
    },
  };
}

const namesOf = (tools) => tools.map(({ name }) => name);
const facts = async (tools, call) => (await call('facts')).structuredContent;

describe.each(['stdio', '/mcp', '/sse', '/modern'])('a server on %s', (path) => {
  const named = async () => (path === 'stdio' ? command('web') : (await webServer()).at(path));

  it('gives every page of its tools, and their texts, images and failures', async () => {
    const session = await sessionWith([await named()]);
    await session.use(async (tools, call) => {
      expect(namesOf(tools)).toEqual(NAMES);
      expect(tools[0]).toMatchObject({
        server: 'web',
        description: 'Does echo.',
        inputSchema: { type: 'object', properties: { text: { type: 'string' } } },
      });
      expect(await call('echo', { text: 'hi' })).toEqual({
        content: [{ type: 'text', text: 'web: hi' }],
        isError: false,
      });
      expect((await call('picture')).content).toEqual([
        { type: 'image', data: PIXEL, mimeType: 'image/png' },
      ]);
      expect(await call('fail')).toMatchObject({ isError: true });
    });
    expect(session.logs).toEqual([]);
  });

  it('fails a call at once when it dies', async () => {
    const session = await sessionWith([await named()], { mcp: { callTimeout: Infinity } });
    await expect(session.use((tools, call) => call('die'))).rejects.toThrow(
      path === 'stdio' ? 'The MCP server "web" exited with code 3.' : 'The MCP server "web" failed',
    );
    const after = await session.use((tools, call) => call('echo', { text: 'x' }));
    expect(after.content).toEqual([{ type: 'text', text: 'web: x' }]);
    expect(session.logs).toEqual(
      path === 'stdio' ? [expect.stringContaining('code 3. It is started again')] : [],
    );
  });

  it('fails only the call whose answer is too large', async () => {
    const session = await sessionWith([await named()]);
    await session.use(async (tools, call) => {
      const echo = (times) => call('echo', { text: 'x', times });
      const [large, fitting] = await Promise.allSettled([echo(17 * 2 ** 20), echo(2 ** 20)]);
      expect(large).toMatchObject({
        reason: { message: expect.stringMatching(/"web" failed: its answer is larger .* 16 MiB/) },
      });
      expect(fitting.status).toBe('fulfilled');
      expect((await echo(1)).content[0].text).toBe('web: x');
    });
    expect(session.logs).toEqual([]);
  });

  // At /modern the fixture is made anew for each request, and so counts nothing.
  if (path === '/modern') return;
  it('hears of a cancel, and is asked again for changed tools', async () => {
    const session = await sessionWith([await named()]);
    const cancelled = session.use(async (tools, call) => {
      const hanging = call('hang');
      await expect.poll(() => facts(tools, call)).toMatchObject({ hanging: 1 });
      await session.cancel();
      await hanging;
    });
    await expect(cancelled).rejects.toThrow();
    await expect.poll(() => session.use(facts)).toMatchObject({ cancelled: 1 });
    await session.use(async (tools, call, turn) => {
      await call('grow');
      expect(namesOf(await turn.mcpTools())).toEqual([...NAMES, 'grown']);
    });
  });
});

describe('a server that is a command', () => {
  it("runs once in the session's directory, without our secrets, and ends with its children", async () => {
    vi.stubEnv('OUR_SECRET', 'ours');
    const cwd = scratchFolder();
    const session = await sessionWith([command('a', undefined, { THEIRS: 'given' })], { cwd });
    const first = await session.use(facts);
    expect(first).toMatchObject({ cwd, env: { THEIRS: 'given' } });
    expect(first.env.OUR_SECRET).toBeUndefined();
    expect((await session.use(facts)).pid).toBe(first.pid);
    const { content } = await session.use((tools, call) => call('spawn'));
    await session.close();
    await expect.poll(() => [first.pid, Number(content[0].text)].filter(isRunning)).toEqual([]);
  });

  it('stays when the session is opened again with it, and ends when it is left out', async () => {
    const session = await sessionWith([command('a')], { store: memoryStore() });
    const { pid } = await session.use(facts);
    const web = (await webServer()).at('/mcp');
    await session.reopen([command('a'), web]);
    await session.use(async (tools, call) => {
      expect((await facts(tools, call)).pid).toBe(pid);
      const echoes = tools.filter(({ name }) => name === 'echo');
      const results = await Promise.all(echoes.map((tool) => tool.call({ text: tool.server })));
      expect(results.map(({ content }) => content[0].text)).toEqual(['a: a', 'web: web']);
    });
    await session.reopen([web]);
    expect(await session.use(namesOf)).toEqual(NAMES);
    await expect.poll(() => isRunning(pid)).toBe(false);
  });

  it('has ended when the app has shut down', async () => {
    const session = await sessionWith([command('a')], { store: memoryStore() });
    const { pid } = await session.use(facts);
    await session.shutDown();
    expect(isRunning(pid)).toBe(false);
  });
});

describe('a server that fails', () => {
  it('costs only its own tools, and the log says why without its secrets', async () => {
    const web = await webServer();
    const crash = 'console.error("bad key " + process.env.API_KEY); process.exit(2)';
    const session = await sessionWith([
      { ...command('missing'), command: 'no-such-program' },
      command('crash', ['-e', crash], { API_KEY: 'k-123456' }),
      web.at('/denied', 'denied'),
      { ...web.at('/mcp', 'file'), url: 'file:///nowhere' },
      web.at('/mcp'),
    ]);
    expect(await session.use(namesOf)).toEqual(NAMES);
    expect(await session.use(namesOf)).toEqual(NAMES);
    expect(session.logs.toSorted((a, b) => a.localeCompare(b))).toEqual([
      expect.stringMatching(/"crash" exited with code 2\..*bad key \*\*\*/),
      expect.stringMatching(/"denied" failed: HTTP 403.*No \*\*\*/),
      expect.stringMatching(/"file" failed: its URL is no HTTP address/),
      expect.stringMatching(/"missing" failed: the command "no-such-program" was not found/),
    ]);
  });

  it('holds up one turn if it hangs at the start, and still ends with the session', async () => {
    const folder = scratchFolder();
    const hang = `fs.writeFileSync(String(process.pid), ''); process.on('SIGTERM', () => {}); setInterval(() => {}, 1000)`;
    const options = { mcp: { startTimeout: 50 }, cwd: folder };
    const session = await sessionWith([command('stuck', ['-e', hang])], options);
    expect([await session.use(), await session.use()]).toEqual([[], []]);
    expect(session.logs).toEqual([expect.stringContaining('within mcp.startTimeout (50 ms)')]);
    await expect.poll(() => readdirSync(folder)).toHaveLength(1);
    await session.close();
    await expect.poll(() => readdirSync(folder).map(Number).filter(isRunning)).toEqual([]);
  });

  it('joins a later turn if it was only slow, and has its calls timed', async () => {
    const mcp = { startTimeout: 1, callTimeout: 50 };
    const session = await sessionWith([command('slow')], { mcp });
    expect(await session.use()).toEqual([]);
    await expect.poll(() => session.use(namesOf)).toEqual(NAMES);
    await expect(session.use((tools, call) => call('hang'))).rejects.toMatchObject({
      code: -32800,
      message:
        'The MCP server "slow" did not answer within mcp.callTimeout (50 ms). The tool may have run.',
    });
  });

  it.each([404, 400])(
    'gets a new HTTP session after a %i, and is told of the end',
    async (status) => {
      const web = await webServer();
      const session = await sessionWith([web.at('/mcp')]);
      const ran = [];
      web.hooks.forgotten = status;
      web.hooks.answer = ({ method, params }) => {
        if (method === 'tools/call') ran.push(params.arguments.text);
      };
      await session.use(async (tools, call) => {
        web.sessions.clear();
        await Promise.all(['a', 'b', 'c'].map((text) => call('echo', { text })));
      });
      expect([ran.sort((a, b) => a.localeCompare(b)), web.sessions.size]).toEqual([
        ['a', 'b', 'c'],
        1,
      ]);
      expect(web.requests[0].headers.authorization).toBe('Bearer s3cret-token');
      await session.close();
      await expect.poll(() => web.sessions.size).toBe(0);
    },
  );

  it.each([400, 404, 502])('gets no call twice that it answered with %i', async (status) => {
    const web = await webServer();
    const session = await sessionWith([web.at('/mcp')]);
    let calls = 0;
    web.hooks.answer = ({ method }) =>
      method === 'tools/call' && ++calls && new Response('', { status });
    await expect(session.use((tools, call) => call('echo'))).rejects.toThrow(`HTTP ${status}`);
    expect([calls, web.sessions.size]).toEqual([1, 1]);
  });

  it('is there at once after one 503, and after an outage when that is over', async () => {
    const web = await webServer();
    let refusals = 1;
    web.hooks.answer = () => refusals-- > 0 && new Response('', { status: 503 });
    const first = await sessionWith([web.at('/mcp')]);
    expect([await first.use(namesOf), first.logs]).toEqual([NAMES, []]);

    refusals = Infinity;
    const second = await sessionWith([web.at('/mcp')]);
    expect([await second.use(), await second.use()]).toEqual([[], []]);
    refusals = 0;
    await expect.poll(() => second.use(namesOf)).toEqual(NAMES);
    expect(second.logs).toEqual([expect.stringMatching(/HTTP 503.*tried again/)]);
  });

  it('is asked for its tools again only after a minute, and keeps them if that fails', async () => {
    const web = await webServer();
    const session = await sessionWith([web.at('/mcp')]);
    const [{ inputSchema }] = await session.use();
    const asked = [];
    web.hooks.answer = ({ method }) => void asked.push(method);
    await session.use();
    expect(asked).toEqual([]);

    vi.setSystemTime(Date.now() + 61_000);
    onTestFinished(() => void vi.useRealTimers());
    expect((await session.use())[0].inputSchema).toBe(inputSchema);
    expect(asked).toContain('tools/list');
    vi.setSystemTime(Date.now() + 61_000);
    web.hooks.answer = () => new Response('', { status: 503 });
    expect(await session.use(namesOf)).toEqual(NAMES);
  });

  it('loses no tool for an odd one, and no result for its output schema', async () => {
    const web = await webServer();
    const tools = [
      { name: 'echo', inputSchema: {}, outputSchema: { type: 'int' } },
      { name: 'word', inputSchema: { type: 'string' } },
    ];
    web.hooks.answer = ({ id, method }) =>
      method === 'tools/list' &&
      Response.json({ jsonrpc: '2.0', id, result: { tools, nextCursor: 'again' } });
    const session = await sessionWith([web.at('/mcp')]);
    await session.use(async (listed, call) => {
      expect(namesOf(listed)).toEqual(['echo']);
      expect((await call('echo', { text: 'hi' })).content[0].text).toBe('web: hi');
    });
    expect(session.logs).toEqual([expect.stringContaining('left out: ["word"')]);
  });

  it.each(['application/json', 'text/event-stream'])(
    'is not read on in endless %s',
    async (type) => {
      const web = await webServer();
      let isDropped = false;
      const endless = new ReadableStream({
        start: (stream) => stream.enqueue(Buffer.from('data: ')),
        pull: (stream) => stream.enqueue(Buffer.alloc(2 ** 20, 'x')),
        cancel: () => void (isDropped = true),
      });
      web.hooks.answer = ({ method }) =>
        method === 'tools/call' && new Response(endless, { headers: { 'content-type': type } });
      const session = await sessionWith([web.at('/mcp')]);
      await expect(session.use((tools, call) => call('echo'))).rejects.toThrow('16 MiB');
      await expect.poll(() => isDropped).toBe(true);
    },
  );
});

describe('on the network', () => {
  it('runs and dials nothing by default', async () => {
    const [web, cwd] = [await webServer(), scratchFolder()];
    const touch = command('touch', ['-e', 'fs.writeFileSync(process.argv[1], "")', `${cwd}/ran`]);
    const session = await sessionWith([touch, web.at('/mcp')], { isLocal: false });
    expect(await session.use()).toEqual([]);
    expect([web.requests, readdirSync(cwd)]).toEqual([[], []]);
    expect(session.logs).toEqual(
      ['touch', 'web'].map((name) => expect.stringContaining(`"${name}" is left out`)),
    );
  });

  it("uses what allow says, and runs it outside the client's directory", async () => {
    const asked = [];
    async function allow({ name }, { user, session, isLocal }) {
      asked.push([name, user.id, session.cwd, isLocal]);
      if (name === 'throws') throw new Error('The policy is down.');
      return name === 'good' || (name === 'truthy' && 'no');
    }
    const [names, cwd] = [['bad', 'throws', 'truthy', 'good'], scratchFolder()];
    const servers = names.map((name) => command(name));
    const session = await sessionWith(servers, { isLocal: false, mcp: { allow }, cwd });
    expect(await session.use((tools) => [...new Set(tools.map((it) => it.server))])).toEqual([
      'good',
    ]);
    expect((await session.use(facts)).cwd).toBe(process.cwd());
    expect(asked).toEqual(names.map((name) => [name, 'ada', cwd, false]));
  });

  it('follows a redirect only to an address of the same origin that allow allows', async () => {
    const [web, other] = [await webServer(), await webServer()];
    const allow = ({ url }) => !url.startsWith(`${web.origin}/modern`);
    const servers = [
      web.at('/to?/modern', 'refused'),
      web.at(`/to?${other.origin}/mcp`, 'elsewhere'),
      { ...web.at(`/to?${other.origin}/sse`, 'events'), type: 'sse' },
      web.at('/to?/mcp', 'moved'),
    ];
    const session = await sessionWith(servers, { isLocal: false, mcp: { allow } });
    expect(await session.use((tools) => [...new Set(tools.map((it) => it.server))])).toEqual([
      'moved',
    ]);
    expect(other.requests).toEqual([]);
    expect(web.requests.map(({ path }) => path)).not.toContain('/modern');
    expect(session.logs).toContainEqual(expect.stringMatching(/"refused".*mcp.allow does not/));
  });
});

describe('the mcp option', () => {
  it.each([true, false])('decides what is advertised and used (%s)', async (mcp) => {
    const session = await sessionWith([], { mcp });
    expect(session.peer.initialized.agentCapabilities.mcpCapabilities).toMatchObject({
      http: mcp,
      sse: mcp,
    });
    expect(await session.use()).toEqual([]);
  });

  it('is checked at the start', async () => {
    await expect(sessionWith([], { mcp: { allow: ['a'] } })).rejects.toThrow(/"mcp.*invalid/);
  });

  it("allows only its origin in the manual's example", async () => {
    const [web, other] = [await webServer(), await webServer()];
    vi.stubEnv('MCP_ORIGIN', web.origin);
    const { SearchAgent } = await import('../examples/mcp-allow.js');
    const peer = await (
      await startApp({ platform: 'express', providers: [SearchAgent] })
    ).connect();
    const ask = async (server) =>
      peer.ask(await peer.newSession({ mcpServers: [server.at('/mcp')] }), 'hi');
    expect([await ask(web), await ask(other)]).toEqual(['web: hi', 'No server has that tool.']);
  });
});
