import { once } from 'node:events';
import { ForbiddenException, ServiceUnavailableException } from '@nestjs/common';
import { AcpSessions, memoryStore } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { bearer, begin, byToken, rpc } from '../../network/support.js';
import { inSpan, startSdk } from '../../observability/support.js';
import { BINDINGS, brief, lines, message, startServer, stateOf } from './support.js';

describe.each(BINDINGS)('safety over $binding on $platform', (served) => {
  const isRest = served.binding !== 'JSONRPC';
  /** The path and the body of a send. */
  const sending = (text, { isStream = false, ...fields } = {}): [string, object] => {
    const params = { message: message(text, fields) };
    if (isRest) return [isStream ? '/message:stream' : '/message:send', params];
    return ['', rpc(1, isStream ? 'SendStreamingMessage' : 'SendMessage', params)];
  };

  it('lets in only whom identify knows, from allowed origins', async () => {
    const identify = (request) => {
      if (byToken(request)?.id === 'down') throw new ServiceUnavailableException('SECRET');
      return byToken(request);
    };
    const { http, turns } = await startServer({
      ...served,
      acp: { identify, allowedOrigins: ['https://app.test'] },
    });
    const send = (headers) => http(...sending('hi'), headers);

    expect(await send(bearer('bad'))).toMatchObject({
      status: 401,
      headers: { 'www-authenticate': 'Bearer' },
      body: { error: { code: 401 } },
    });
    expect(await send(bearer('down'))).toMatchObject({
      status: 503,
      body: { error: { message: 'Service Unavailable' } },
    });
    expect((await send({ origin: 'https://other.test' })).status).toBe(403);
    expect(turns).toEqual([]);
    expect((await send({ origin: 'https://app.test' })).status).toBe(200);
  });

  it('gives a caller with no user no sessions, unless they are anonymous', async () => {
    const { http } = await startServer({ ...served, acp: { identify: undefined } });

    expect((await http(...sending('hi'))).status).toBe(401);
  });

  it('runs the guards for each operation', async () => {
    let denied: string | undefined;
    const guard = {
      canActivate(context) {
        const { headers, user } = context.switchToHttp().getRequest();
        expect([headers['a2a-version'], user]).toEqual(['1.0', { id: 'alice' }]);
        if (context.getArgByIndex(1).method === denied) throw new ForbiddenException('No');
        return true;
      },
    };
    const { app, http, official, turns } = await startServer({
      ...served,
      setup: (app) => app.useGlobalGuards(guard),
    });
    const peer = await official();
    const { id, contextId } = await peer.send('ask');
    const calls: [string, () => Promise<unknown>][] = [
      ['session/new', () => peer.send('hi')],
      ['session/prompt', () => peer.send('hi', { contextId })],
      ['session/prompt', () => peer.send('allow', { taskId: id })],
      ['session/load', () => peer.get(id)],
      ['session/load', () => lines(peer.subscribe(id))],
      ['session/list', () => peer.list()],
      ['session/cancel', () => peer.cancel(id)],
    ];
    for (const [method, attempt] of calls) {
      denied = method;
      await expect(attempt(), method).rejects.toThrow('No');
    }
    denied = 'session/load';
    expect((await peer.list()).tasks).toEqual([]);
    denied = 'session/prompt';
    expect((await http(...sending('hi', { isStream: true }))).status).toBe(403);
    expect(stateOf(await peer.get(id))).toBe('input_required');
    expect(turns).toHaveLength(1);
    const { sessions } = await app.get(AcpSessions).of({ id: 'alice' }).list();
    expect(sessions.map((it) => it.id)).toEqual([contextId]);
  });

  it('refuses past its limits, and frees the place of a caller who left', async () => {
    const { http, official } = await startServer({
      ...served,
      acp: { limits: { queue: 1, connections: 1 } },
    });
    const peer = await official();
    const patiently = (call) => expect.poll(() => call().catch(() => {})).toBeDefined();
    await patiently(() => peer.start('slow', { contextId: 'c', messageId: 'm' }));
    await patiently(() => peer.start('b', { contextId: 'c' }));
    await expect
      .poll(() => http(...sending('c', { contextId: 'c' })))
      .toMatchObject({
        status: 429,
        body: { error: { message: expect.stringContaining('limits.queue (1)') } },
      });

    const drop = new AbortController();
    await patiently(() =>
      peer.stream('slow', { contextId: 'c', messageId: 'm' }, { signal: drop.signal }).next(),
    );
    expect(await http('/tasks')).toMatchObject({ status: 503, headers: { 'retry-after': '1' } });
    drop.abort();
    await expect.poll(async () => (await http('/tasks')).status).toBe(200);
  });

  it.each([true, false])(
    'drops a caller who stops reading, and not its task (streaming: %s)',
    async (isStream) => {
      const { address, official, logs } = await startServer({
        ...served,
        acp: { limits: { stall: 200 } },
      });
      const [path, body] = sending('flood', { isStream });
      const { outgoing, response } = begin(address, {
        path: `/a2a${path}`,
        headers: { ...bearer('alice'), 'a2a-version': '1.0' },
      });
      outgoing.end(JSON.stringify(body));
      const incoming = await response;
      await expect.poll(() => logs.join()).toContain('limits.stall (200)');

      await expect(once(incoming.resume(), 'end')).rejects.toThrow('aborted');
      const peer = await official();
      await expect.poll(async () => (await peer.list()).tasks.map(stateOf)).toEqual(['completed']);
    },
  );

  it('ends the stream of a caller whom identify no longer knows', async () => {
    let user: any = 'alice';
    const { official } = await startServer({
      ...served,
      acp: { identify: () => user, limits: { reidentify: 10 } },
    });
    const events = (await official()).stream('slow');
    await events.next();
    user = undefined;

    await expect(lines(events)).rejects.toThrow('limits.reidentify (10)');
  });

  it("masks a store's failure", async () => {
    const store = memoryStore();
    const { http, logs } = await startServer({ ...served, store });
    store.get = () => Promise.reject(new Error('SECRET'));
    const { body } = await http(...sending('hi'));

    expect(body.error.code).toBe(isRest ? 500 : -32603);
    expect(JSON.stringify(body)).not.toContain('SECRET');
    expect(logs.join()).toContain(/error id ([\w-]+)/.exec(body.error.message)![1]);
  });

  it("records a request and its turn under the caller's trace", async () => {
    const { tree } = startSdk();
    const client = await (await startServer(served)).ours();
    const { task } = await inSpan('job', () => client.sendMessage('hi'));

    expect(task!.artifacts).toHaveLength(1);
    await expect
      .poll(() => tree('app: job'))
      .toEqual(
        expect.arrayContaining([
          '  client: invoke_agent Operations',
          '    agent: SendStreamingMessage',
          '      agent: session/prompt',
          '        agent: invoke_agent ops',
        ]),
      );
  });
});

it('tells many callers apart at once', async () => {
  const { official } = await startServer();
  const users = Array.from({ length: 30 }, (_, index) => `user-${index}`);
  const answers = users.map(async (user) =>
    brief(await (await official(user)).send(user, { messageId: '1' })),
  );

  expect(await Promise.all(answers)).toEqual(users.map((user) => `completed: Echo: ${user}`));
});

it('streams a task that is too large to be held whole, and refuses to hold it', async () => {
  const { official } = await startServer({ acp: { limits: { heldBytes: 16 * 2 ** 20 } } });
  const peer = await official();
  let [id, length] = ['', 0];
  for await (const { task, artifactUpdate } of peer.stream('flood')) {
    id ||= task.id;
    length += artifactUpdate?.artifact.parts[0].text.length ?? 0;
  }

  expect(length).toBe(24 * 2 ** 20);
  await expect(peer.get(id)).rejects.toThrow('limits.heldBytes');
  expect((await peer.list()).tasks.map(stateOf)).toEqual(['completed']);
  expect(stateOf(await peer.send('x'.repeat(2 ** 20)))).toBe('completed');
});

it('takes the user that a guard finds, and runs interceptors only around real calls', async () => {
  const seen: string[] = [];
  const setup = (app) => {
    const canActivate = (context) => {
      const request = context.switchToHttp().getRequest();
      return Boolean((request.user = byToken(request)));
    };
    const intercept = (context, next) => (
      seen.push(context.getArgByIndex(1).method),
      next.handle()
    );
    app.useGlobalGuards({ canActivate }).useGlobalInterceptors({ intercept });
  };
  const acp = { identify: undefined, globalEnhancers: ['guards', 'interceptors'] };
  const { official } = await startServer({ acp, setup });
  const { id } = await (await official()).send('hi');

  expect(stateOf(await (await official()).get(id))).toBe('completed');
  await expect((await official('bob')).get(id)).rejects.toThrow('no such task');
  await expect((await official('bad')).get(id)).rejects.toThrow('Forbidden');
  expect(seen).toEqual(['session/new', 'session/prompt']);
});

it('stays shut when a filter answers for a guard', async () => {
  let isOpen = true;
  const setup = (app) =>
    app.useGlobalGuards({ canActivate: () => isOpen }).useGlobalFilters({ catch: () => ({}) });
  const { official } = await startServer({
    acp: { globalEnhancers: ['guards', 'filters'] },
    setup,
  });
  const peer = await official();
  const { id } = await peer.send('hi');
  isOpen = false;

  await expect(peer.get(id)).rejects.toThrow('Forbidden');
});
