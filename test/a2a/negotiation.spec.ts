import { createServer } from 'node:http';
import { inspect } from 'node:util';
import { A2aCardError, A2aClient, A2aNegotiationError, jsonRpc, rest } from 'nestjs-acp/a2a';
import { grpc } from 'nestjs-acp/a2a/grpc';
import { describe, expect, it } from 'vitest';
import { build, listen, startAgent } from './support/server.js';

const failureOf = (builder) => builder.build().catch((error) => error);
const headers = { 'x-api-key': 'secret' };

describe('choosing a transport', () => {
  it("follows the card's order, or ours with useClientPreference", async () => {
    const { url } = await startAgent();
    const builder = A2aClient.builder(url).withTransport(grpc()).withTransport(rest());

    expect((await build(builder)).transport).toBe('HTTP+JSON');
    builder.clientConfig({ useClientPreference: true }).clientConfig({ historyLength: 1 });
    expect((await build(builder)).transport).toBe('GRPC');
  });

  it('lists what each side has when nothing is in common', async () => {
    const agent = await startAgent();
    agent.served.card.supportedInterfaces.pop();
    const error = await failureOf(agent.builder('GRPC'));

    expect(error).toBeInstanceOf(A2aNegotiationError);
    expect(error).toMatchObject({
      clientTransports: ['GRPC'],
      agentTransports: ['JSONRPC', 'HTTP+JSON'],
      message: expect.stringContaining('The client has GRPC; the agent has JSONRPC, HTTP+JSON.'),
    });
  });

  it('does the same when no transport is configured', async () => {
    const error = await failureOf(A2aClient.builder((await startAgent()).url));

    expect(error).toBeInstanceOf(A2aNegotiationError);
    expect(error.message).toMatch(/client has none; the agent has JSONRPC.*withTransport/);
  });

  it('prefers 1.0 to 0.3, and passes over what it cannot use', async () => {
    const agent = await startAgent();
    const [good] = agent.served.card.supportedInterfaces;
    const unusable = [
      { ...good, url: `${agent.url}/future`, protocolVersion: '2.0' },
      { ...good, url: 'ftp://127.0.0.1/rpc' },
    ];
    agent.served.card.supportedInterfaces = [
      { ...good, url: `${agent.url}/old`, protocolVersion: '0.3' },
      ...unusable,
      { ...good, protocolBinding: 'jsonrpc', protocolVersion: '1.0.2' },
    ];
    expect((await (await build(agent.builder())).sendMessage('hi')).text).toBe('Hello there');

    agent.served.card.supportedInterfaces = unusable;
    expect((await failureOf(agent.builder())).message).toMatch(/not an http:.*speaks A2A 2.0/);
  });

  it('speaks 0.3 to a sparse card that says 0.2', async () => {
    const agent = await startAgent({ version: '0.3' });
    agent.served.card = { name: 'Old', url: `${agent.url}/rpc`, protocolVersion: '0.2.6' };

    expect((await (await build(agent.builder())).sendMessage('x')).text).toBe('Echo: x');
  });

  it('refuses a transport that is repeated or not one', async () => {
    const builder = () => A2aClient.builder('http://127.0.0.1').withTransport(rest());

    await expect(builder().withTransport(rest()).build()).rejects.toThrow('given twice');
    await expect(
      builder()
        .withTransport(jsonRpc as any)
        .build(),
    ).rejects.toThrow('the result of');
  });
});

it('refuses a second error handler, which would silence the first', () => {
  const builder = A2aClient.builder('http://127.0.0.1').streamingErrorHandler(() => {});

  expect(() => builder.streamingErrorHandler(() => {})).toThrow('called twice');
});

it('shows no credentials when a client or a builder is logged', async () => {
  const builder = (await startAgent()).builder('JSONRPC', { headers });

  expect(inspect([builder, await build(builder)], { depth: 9 })).not.toContain('secret');
});

describe('finding the card', () => {
  it.each(['', '/', '/ ', '/?v=1', '/.well-known/agent-card.json'])(
    'takes the URL plus "%s"',
    async (end) => {
      const { url } = await startAgent();
      const client = await build(A2aClient.builder(url + end).withTransport(rest()));

      expect(client.card).toMatchObject({ name: 'Demo', skills: [] });
    },
  );

  it('takes a card as it is, without a request', async () => {
    const bearer = { httpAuthSecurityScheme: { scheme: 'Bearer' } };
    const agent = await startAgent({ card: { securitySchemes: { bearer } } });
    const client = await build(A2aClient.builder(agent.card).withTransport(jsonRpc()));

    expect(client.card).toEqual(agent.card);
    expect((await client.sendMessage('hi')).text).toBe('Hello there');
    expect(agent.cardRequests).toEqual([]);
  });

  it("uses the transport's fetch, and reads past a BOM", async () => {
    const agent = await startAgent();
    agent.app.get('/card.json', (_, res) => res.send(`\uFEFF${JSON.stringify(agent.served.card)}`));
    const paths: string[] = [];
    const spy = (url, init) => (paths.push(new URL(url).pathname), fetch(url, init));
    const builder = A2aClient.builder(new URL('/card.json', agent.url));
    await (await build(builder.withTransport(jsonRpc({ fetch: spy })))).sendMessage('hi');

    expect(paths).toEqual(['/card.json', '/agents/demo/rpc']);
  });

  it.each([
    [404, '', 'the server answered 404 Not Found'],
    [200, '<html>', 'it is not JSON'],
    [200, '[]', 'it is not a JSON object'],
    [200, '{}', 'it has no `name`'],
    [200, '{"name":"a"}', 'it has neither a `supportedInterfaces` list nor a `url`'],
    [200, '{"name":"a","supportedInterfaces":[null]}', 'supportedInterfaces[0] has no `url`'],
  ])('names the URL and the cause for %i %s', async (status, body, cause) => {
    const { url } = await listen(createServer((_, res) => res.writeHead(status).end(body)));
    const error = await failureOf(A2aClient.builder(`${url}/a`).withTransport(rest()));

    expect(error).toBeInstanceOf(A2aCardError);
    expect(error.url).toBe(`${url}/a/.well-known/agent-card.json`);
    expect(error.message).toContain(`${error.url}: ${cause}`);
  });

  it('refuses a card past 4 MiB without waiting for its end', async () => {
    const { url } = await listen(createServer((_, res) => res.write(' '.repeat(2 ** 22 + 1))));

    expect((await failureOf(A2aClient.builder(url))).message).toContain('larger than 4 MiB');
  });

  it('waits with a lazy client', async () => {
    const agent = await startAgent();
    const client = await agent.builder().build({ lazy: true });

    expect([client.card, agent.cardRequests]).toEqual([undefined, []]);
    expect((await client.connect()).name).toBe('Demo');
  });

  it('names a server that hangs up or never answers', async () => {
    const rude = await listen(createServer((request) => request.socket.destroy()));
    const silent = await listen(createServer(() => {}));
    const from = ({ url }) => A2aClient.builder(url).withTransport(rest());

    expect((await failureOf(from(rude))).message).toMatch(/agent-card.json: Can't reach .*closed/);
    expect((await failureOf(from(silent).requestTimeout(20))).message).toMatch(/json: .*20 ms/);
  });

  it("refuses a URL that isn't one, and doesn't repeat a password", async () => {
    const failure = (url) => failureOf(A2aClient.builder(url).withTransport(rest()));

    expect((await failure('localhost:80')).message).toMatch(/localhost:80: it is not an http:/);
    expect((await failure('http://ann:pw@127.0.0.1')).message).toMatch(/at http:..127.*`headers`/);
  });
});

describe('a card that names another host', () => {
  async function setup() {
    const agent = await startAgent();
    const front = await listen(
      createServer((_, res) => res.end(JSON.stringify(agent.served.card))),
    );
    return { agent, from: (transport) => A2aClient.builder(front.url).withTransport(transport) };
  }

  it.each([{ headers }, { interceptors: [{}] }, { fetch }])('gets no %o', async (options) => {
    const { agent, from } = await setup();
    const error = await failureOf(from(jsonRpc(options)));

    expect(error).toBeInstanceOf(A2aNegotiationError);
    expect(error.message).toContain(`\`trustedHosts\` lists '${agent.http.url}'`);
    expect(agent.http.sockets.size).toBe(0);
  });

  it('gets them once it is trusted, or when the card was passed in', async () => {
    const { agent, from } = await setup();
    const builders = [agent.http.url, agent.http.host, ' 127.0.0.1 '].map((host) =>
      from(rest({ headers })).trustedHosts([host]),
    );
    for (const builder of [...builders, agent.cardBuilder('JSONRPC', { headers })]) {
      await (await build(builder)).sendMessage('hi');
    }

    expect(agent.calls.map((call) => call.headers['x-api-key'])).toEqual(Array(4).fill('secret'));
  });

  it("is used without credentials, and then refuses a call's own", async () => {
    const { agent, from } = await setup();
    const client = await build(from(jsonRpc()));
    const push = { url: 'http://127.0.0.1/hook', token: 'secret' };

    await expect(client.sendMessage('hi', { headers })).rejects.toThrow('trustedHosts');
    await expect(client.getTask('x', { headers })).rejects.toThrow('trustedHosts');
    await expect(client.createPushConfig('x', push)).rejects.toThrow('trustedHosts');
    await expect(client.sendMessage('hi', { pushNotificationConfig: push })).rejects.toThrow(
      'trustedHosts',
    );
    expect(agent.calls).toEqual([]);
    expect((await client.sendMessage('hi')).text).toBe('Hello there');
  });

  it('is passed over for a transport that stays on the host', async () => {
    const agent = await startAgent();
    agent.served.card.supportedInterfaces[2].url = agent.channel.host.replace(
      '127.0.0.1',
      'localhost',
    );
    const builder = agent.builder('GRPC', { headers }).withTransport(rest({ headers }));

    expect((await build(builder.clientConfig({ useClientPreference: true }))).transport).toBe(
      'HTTP+JSON',
    );
  });

  it('is not reached through a redirect either', async () => {
    const [agent, other] = [await startAgent(), await startAgent()];
    agent.app.use('/near', (req, res) => res.redirect(307, agent.url + req.url));
    agent.app.use('/far', (req, res) => res.redirect(307, other.url + req.url));
    const from = (path) =>
      A2aClient.builder(agent.http.url + path).withTransport(jsonRpc({ headers }));
    const [offer] = agent.served.card.supportedInterfaces;

    offer.url = `${agent.http.url}/near/rpc`;
    expect((await (await build(from('/near'))).sendMessage('hi')).text).toBe('Hello there');
    offer.url = `${agent.http.url}/far/rpc`;
    await expect((await build(from('/near'))).sendMessage('hi')).rejects.toThrow('trustedHosts');
    await expect(from('/far').build()).rejects.toThrow('redirects to another host');
    expect(other.http.sockets.size).toBe(0);
  });
});
