import {
  AcpAgent,
  AcpAgentBuilder,
  Authenticate,
  CloseSession,
  DeleteSession,
  ForkSession,
  Initialize,
  ListSessions,
  LoadSession,
  Logout,
  memoryStore,
  NewSession,
  Prompt,
  RequestError,
  ResumeSession,
} from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { memoryStream, startApp } from '../support/app.js';
import { Peer } from '../support/peer.js';
import { serve } from './support.js';

const KEY = { id: 'key', name: 'API key' };
const TERMINAL = { type: 'terminal', id: 'tui', name: 'In a terminal' } as const;

async function initialized(agent, client?) {
  return (await (await startApp({ providers: [agent] })).connect(client)).initialized;
}

describe('initialize', () => {
  it('advertises nothing for a bare agent, which is named after its class', async () => {
    @AcpAgent()
    class Bare {
      @Prompt() prompt() {}
    }
    expect(await initialized(Bare)).toEqual({
      protocolVersion: 1,
      agentInfo: { name: 'Bare', version: expect.any(String) },
      authMethods: [],
      agentCapabilities: {
        loadSession: false,
        promptCapabilities: { image: false, audio: false, embeddedContext: false },
        mcpCapabilities: { http: false, sse: false },
        sessionCapabilities: {},
      },
    });
  });

  it('is derived from what the class declares, and hides terminal auth from clients without it', async () => {
    @AcpAgent({
      name: 'full',
      version: '2.0.0',
      title: 'Full',
      authMethods: [KEY, TERMINAL],
      mcpHttp: true,
      additionalDirectories: true,
      systemPrompt: { override: true },
    })
    class Full {
      @Authenticate() a() {}
      @Logout() b() {}
      @NewSession() c() {}
      @LoadSession() d() {}
      @ResumeSession() e() {}
      @ListSessions() f() {}
      @CloseSession() g() {}
      @DeleteSession() h() {}
      @ForkSession() i() {}
      @Prompt({ image: true, embeddedContext: true }) j() {}
    }
    expect(await initialized(Full)).toEqual({
      protocolVersion: 1,
      agentInfo: { name: 'full', version: '2.0.0', title: 'Full' },
      authMethods: [KEY],
      agentCapabilities: {
        loadSession: true,
        auth: { logout: {} },
        promptCapabilities: { image: true, audio: false, embeddedContext: true },
        mcpCapabilities: { http: true, sse: false },
        sessionCapabilities: {
          list: {},
          resume: {},
          close: {},
          delete: {},
          fork: {},
          additionalDirectories: {},
          systemPrompt: { mode: { override: {} } },
        },
      },
    });
    expect(
      (await initialized(Full, { capabilities: { auth: { terminal: true } } })).authMethods,
    ).toEqual([KEY, TERMINAL]);
  });

  it('lays the result of @Initialize over it, which can add but not withdraw', async () => {
    @AcpAgent({ name: 'base', authMethods: [KEY, { id: 'sso', name: 'SSO' }] })
    class Overlaid {
      @Initialize()
      initialize(_request, { connection }) {
        void connection.notify('_test/hello');
        return {
          protocolVersion: 65_535,
          agentInfo: { name: connection.clientInfo.name, version: '9' },
          authMethods: [
            { id: 'key', name: 'Renamed' },
            { id: 'new', name: 'New' },
          ],
          agentCapabilities: {
            loadSession: false,
            promptCapabilities: { image: false, audio: true },
          },
          _meta: { a: 1 },
        };
      }
      @Authenticate() authenticate() {}
      @LoadSession() load() {}
      @Prompt({ image: true }) prompt() {}
    }
    const peer = await (await startApp({ providers: [Overlaid] })).connect();
    expect(peer.initialized).toMatchObject({
      protocolVersion: 1,
      agentInfo: { name: 'peer', version: '9' },
      authMethods: [{ name: 'Renamed' }, { name: 'SSO' }, { name: 'New' }],
      agentCapabilities: { loadSession: true, promptCapabilities: { image: true, audio: true } },
      _meta: { a: 1 },
    });
    await peer.prompt(await peer.newSession(), [
      { type: 'audio', data: '', mimeType: 'audio/wav' },
    ]);
    expect(peer.outline.slice(0, 2)).toEqual(['answer', '_test/hello']);
  });

  it("is replaced by a builder's onInitialize, apart from what a store advertises", async () => {
    const handlers = { onInitialize: () => ({ protocolVersion: 1 }), onLoadSession() {} };
    expect((await serve(handlers)).peer.initialized).toEqual({ protocolVersion: 1 });
    const { peer } = await serve(handlers, { sessions: { store: memoryStore() } });
    expect(peer.initialized.agentCapabilities).toMatchObject({
      loadSession: true,
      sessionCapabilities: { fork: {} },
    });
  });

  it('comes first and once, and answers any version with ours', async () => {
    const { app } = await serve({});
    const peer = new Peer(await memoryStream(app));
    await expect(peer.newSession()).rejects.toMatchObject({ code: -32600 });
    await expect(peer.request('initialize', {})).rejects.toMatchObject({ code: -32602 });
    expect(await peer.request('initialize', { protocolVersion: 65_535 })).toMatchObject({
      protocolVersion: 1,
    });
    await expect(peer.request('initialize', { protocolVersion: 1 })).rejects.toMatchObject({
      code: -32600,
    });
  });

  it.each([
    'session/load',
    'session/list',
    'session/close',
    'session/fork',
    'logout',
    'authenticate',
    'disconnect',
    '_no/such',
    '*',
    'nes/start',
  ])('leaves %s, which is not advertised, as -32601', async (method) => {
    const { peer } = await serve({ onDisconnect() {} });
    await expect(peer.request(method)).rejects.toMatchObject({ code: -32601 });
  });
});

describe('signing in', () => {
  it('gates sessions until authenticate sets a user, and again after logout', async () => {
    const { peer } = await serve(
      {
        options: { requireAuth: true, authMethods: [KEY, TERMINAL] },
        onAuthenticate({ _meta }, context) {
          if (_meta?.name === 'mallory') throw RequestError.authRequired();
          context.user = _meta?.name && { id: _meta.name };
        },
        onLogout() {},
        onPrompt: (_, turn) => turn.user.id,
      },
      { client: { capabilities: { auth: { terminal: true } } } },
    );
    const signIn = (name?, methodId = 'key') =>
      peer.request('authenticate', { methodId, _meta: { name } });
    await expect(peer.newSession()).rejects.toMatchObject({ code: -32000 });
    await expect(peer.prompt('any', 'hi')).rejects.toMatchObject({ code: -32000 });
    await expect(signIn('mallory')).rejects.toMatchObject({ code: -32000 });
    await expect(signIn('ada', 'tui')).rejects.toMatchObject({ code: -32602 });
    await expect(signIn('ada', 'other')).rejects.toMatchObject({ code: -32602 });
    await expect(signIn()).rejects.toThrow('set `context.user`');
    expect(await signIn('ada')).toEqual({});
    const sessionId = await peer.newSession();
    expect(await peer.ask(sessionId, 'who')).toBe('ada');

    await peer.request('logout');
    await expect(peer.newSession()).rejects.toMatchObject({ code: -32000 });
    await signIn('ada');
    await expect(peer.prompt(sessionId, 'hi')).rejects.toMatchObject({ code: -32002 });
    await expect(signIn('bob')).rejects.toThrow('another user');
    await peer.closed;
  });
});

describe('AcpAgentBuilder', () => {
  it('throws for a missing, a repeated or an unusable handler', () => {
    const prompt = () => 'Hi';
    expect(() => new AcpAgentBuilder().build()).toThrow('there is no onPrompt() handler');
    expect(() => new AcpAgentBuilder().onPrompt(prompt).onPrompt(prompt)).toThrow(
      'onPrompt was called twice',
    );
    expect(() => new AcpAgentBuilder().onCancel(null)).toThrow(
      'onCancel: the handler must be a function',
    );
    expect(() =>
      new AcpAgentBuilder({ name: 'a' })
        .onPrompt(prompt)
        .onSetSessionMode(() => {})
        .onExtRequest('x' as any, prompt)
        .build(),
    ).toThrow(/2 problems[^]*a.onSetSessionMode.*onNewSession\(\) handler[^]*Use "_x"/);
  });
});
