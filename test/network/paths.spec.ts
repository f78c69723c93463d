import { Controller, Get, Param, RequestMethod } from '@nestjs/common';
import { AcpAgentBuilder } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { startApp } from '../support/app.js';
import { agentOf, call, GATEWAYS, knock, RawClient } from './support.js';

const named = (name) => agentOf(() => name, { name });

/** A module base with middleware that refuses everything on `route`. */
const closing = (route) =>
  class {
    configure(consumer) {
      consumer.apply((_request, response) => response.writeHead(418).end()).forRoutes(route);
    }
  };

describe.each(GATEWAYS)('paths over %s on %s', (over, platform) => {
  async function start({ prefix, exclude, ...options }: any = {}) {
    const started = await startApp({
      platform,
      providers: [named('echo')],
      setup: (app) => prefix && app.setGlobalPrefix(prefix, { exclude }),
      ...options,
    });
    const knockAt = (...paths) =>
      Promise.all(paths.map((path) => knock(over, started.address, { path })));
    const nameAt = async (path) => {
      const peer = await started.connect({ over, path });
      return peer.ask(await peer.newSession(), 'who');
    };
    return { ...started, knockAt, nameAt };
  }

  it('serves each agent under its name, the default at the path, and 404 for the rest', async () => {
    const built = new AcpAgentBuilder().onPrompt(() => 'built').build();
    const { nameAt, knockAt } = await start({
      providers: [named('notes'), named('café: au lait')],
      acp: { path: 'agents/v1/', defaultAgent: 'notes', agents: { built } },
    });
    expect(await nameAt('/agents/v1')).toBe('notes');
    expect(await nameAt('/agents/v1/?a=b')).toBe('notes');
    expect(await nameAt('/agents/v1/notes')).toBe('notes');
    expect(await nameAt('/agents/v1/built/')).toBe('built');
    expect(await nameAt(`/agents/v1/${encodeURIComponent('café: au lait')}`)).toBe('café: au lait');
    const unknown = ['nobody', 'constructor', 'notes/more'].map((name) => `/agents/v1/${name}`);
    expect(await knockAt('/acp', ...unknown)).toEqual([404, 404, 404, 404]);
  });

  it('has nothing at the path when several agents have no default', async () => {
    const { knockAt } = await start({ providers: [named('a'), named('b')] });
    expect(await knockAt('/acp', '/acp/a')).toEqual([404, 'accepted']);
  });

  it('serves at the root', async () => {
    const { knockAt } = await start({ acp: { path: '/' } });
    expect(await knockAt('/', '/echo', '/other')).toEqual(['accepted', 'accepted', 404]);
    const prefixed = await start({ acp: { path: '/' }, prefix: 'api' });
    expect(await prefixed.knockAt('/api', '/api/echo', '/')).toEqual(['accepted', 'accepted', 404]);
  });

  it('goes under the global prefix, which may have parameters', async () => {
    const { knockAt } = await start({ prefix: 'api' });
    expect(await knockAt('/api/acp', '/api/acp/echo', '/acp')).toEqual([
      'accepted',
      'accepted',
      404,
    ]);
    const tenants = await start({ prefix: 'orgs/:org' });
    expect(await tenants.knockAt('/orgs/acme/acp', '/orgs/acp')).toEqual(['accepted', 404]);
  });

  it.each(['acp', 'acp/{*name}'])('stays out of a prefix that excludes %s', async (route) => {
    const { knockAt } = await start({ prefix: 'api', exclude: [route] });
    expect(await knockAt('/acp', '/acp/echo', '/api/acp', '/api/acp/echo')).toEqual([
      'accepted',
      'accepted',
      404,
      404,
    ]);
  });

  it.each([['acp{/*agent}'], ['{*all}'], [{ path: '{*all}', method: RequestMethod.ALL }]])(
    'has no spelling of a path that gets past middleware on %j',
    async (route) => {
      const paths = ['/acp', '/acp/', '/%61cp', '/acp/echo', '/acp/%65cho', '/acp%2Fecho'];
      for (const options of [{}, { prefix: 'api', exclude: ['acp'] }]) {
        const { knockAt } = await start({ ...options, base: closing(route) });
        expect(await knockAt(...paths)).toEqual(paths.map(() => 418));
      }
    },
  );

  it("comes before a controller's catch-all, and leaves it the other paths", async () => {
    @Controller()
    class PagesController {
      @Get([':page', 'acp/status'])
      page(@Param('page') page = 'status') {
        return page;
      }
    }
    const { address, nameAt } = await start({ controllers: [PagesController] });
    expect(await nameAt('/acp')).toBe('echo');
    expect((await call(address, { method: 'GET', path: '/about' })).text).toBe('about');
    expect((await call(address, { method: 'GET', path: '/acp/status' })).text).toBe('status');
  });

  it.runIf(over === 'http')("knows a connection only at its own agent's path", async () => {
    const { address } = await start({ providers: [named('a'), named('b')] });
    const client = await RawClient.open(over, address, { path: '/acp/a' });
    const end = { ...client.on(), method: 'DELETE' };
    expect((await call(address, { ...end, path: '/acp/b' })).status).toBe(404);
    expect((await call(address, end)).status).toBe(202);
  });
});
