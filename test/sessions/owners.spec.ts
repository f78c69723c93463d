import { Controller, ForbiddenException, Get, Inject, Req } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { AcpSessions, memoryStore } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { agentOf } from '../agent/support.js';
import { PLATFORMS, startApp } from '../support/app.js';

const USER = { id: 1 };
const ownerOf = (user, request) => `${request.headers['x-tenant']}/${user.id}`;
const of = (tenant) => ({ request: { headers: { 'x-tenant': tenant } } });
const idsOf = ({ sessions }) => sessions.map(({ id }) => id);

async function start({ agents = { test: agentOf({}) }, acp, ...rest }: any = {}) {
  const sessions = { store: memoryStore() };
  const started = await startApp({ acp: { agents, ownerOf, sessions, ...acp }, ...rest });
  return { ...started, sessions: started.app.get(AcpSessions) };
}

@Controller('sessions')
class SessionsController {
  constructor(@Inject(AcpSessions) private readonly sessions: AcpSessions) {}

  @Get()
  list(@Req() request) {
    return this.sessions.of(USER, { request }).list();
  }
}

describe('an `ownerOf` that reads the request', () => {
  it.each(PLATFORMS)("gets a controller's request, on %s", async (platform) => {
    const { connect, address } = await start({
      platform,
      controllers: [SessionsController],
      acp: { identify: () => USER },
    });
    const id = await (await connect(of('acme').request)).newSession();
    const list = async (tenant) =>
      idsOf(await (await fetch(`http://${address}/sessions`, of(tenant).request)).json());
    expect([await list('acme'), await list('globex')]).toEqual([[id], []]);
  });

  it('keeps tenants apart in turns and in erase()', async () => {
    const { sessions } = await start();
    const acme = sessions.of(USER, of('acme'));
    const globex = sessions.of(USER, { agent: 'test', ...of('globex') });
    const [erased, kept] = [await acme.create({ cwd: '/' }), await globex.create({ cwd: '/' })];
    expect((await erased.prompt('hi')).text).toBe('Hi');
    await expect(globex.get(erased.id)).rejects.toMatchObject({ status: 404 });
    await sessions.erase(USER, of('acme'));
    expect([idsOf(await acme.list()), idsOf(await globex.list())]).toEqual([[], [kept.id]]);
  });

  it.each([
    ['headers', ownerOf],
    ['get', (user, request) => `${request.get('x-tenant')}/${user.id}`],
    ['params', (user, { params }) => `${params.tenant}/${user.id}`],
    ['tenant', (user, request) => `${request.tenant}/${user.id}`],
  ])('fails with the remedy where it reads `%s` of none', async (key, reading) => {
    const { sessions, connect } = await start({ acp: { ownerOf: reading } });
    const cause = `\`ownerOf\` read \`request.${key}\`, but this call has no HTTP request.`;
    const remedy = `${cause} Pass yours: sessions.of(user, { request })`;
    await expect(sessions.of(USER).list()).rejects.toThrow(remedy);
    await expect(sessions.erase(USER)).rejects.toThrow(remedy);
    await expect(connect({ user: USER })).rejects.toThrow(`${cause} Give the client \`headers\``);
  });

  it('reads the headers of a client in memory, and what a guard has added', async () => {
    const guard = {
      canActivate(context) {
        const request = context.switchToHttp().getRequest();
        Object.assign(request, { region: 'eu' }, { user: USER });
        return true;
      },
    };
    const { sessions, connect } = await start({
      acp: { ownerOf: (user, request) => `${request.region}/${ownerOf(user, request)}` },
      providers: [{ provide: APP_GUARD, useValue: guard }],
    });
    const id = await (await connect(of('acme').request)).newSession();
    const request = { ...of('acme').request, region: 'eu' };
    expect(idsOf(await sessions.of(USER, { request }).list())).toEqual([id]);
  });
});

describe('onErase()', () => {
  it("runs with the owner after every agent's sessions are gone, also a factory's", async () => {
    const events = [];
    const agent = () =>
      agentOf({
        onDeleteSession: () => void events.push('delete'),
        onErase: (owner) => events.push(owner),
      });
    const { sessions } = await start({ agents: { unused: agent(), made: agent } });
    await sessions.of(USER, { agent: 'made', ...of('acme') }).create({ cwd: '/' });
    await sessions.erase(USER, of('acme'));
    expect(events).toEqual(['delete', 'acme/1', 'acme/1']);
  });

  it('fails the erase when it throws', async () => {
    const test = agentOf({ onErase: () => Promise.reject(new ForbiddenException('Busy')) });
    const { sessions } = await start({ agents: { test } });
    await expect(sessions.erase(USER, of('acme'))).rejects.toThrow('Busy');
  });

  it('lets the sessions of a user go whom a factory refuses by now', async () => {
    let isBanned = false;
    const test = () => (isBanned ? Promise.reject(new ForbiddenException()) : agentOf({}));
    const { sessions, logs } = await start({ agents: { test } });
    const mine = sessions.of(USER, of('acme'));
    await mine.create({ cwd: '/' });
    isBanned = true;
    await sessions.erase(USER, of('acme'));
    isBanned = false;
    expect(idsOf(await mine.list())).toEqual([]);
    expect(logs.join()).toContain('factory refused');
  });
});
