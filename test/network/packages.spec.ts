// Enhancers as they are written for HTTP, on the real packages.
import { CacheInterceptor, CacheModule } from '@nestjs/cache-manager';
import { createParamDecorator, Injectable, UseGuards } from '@nestjs/common';
import { APP_GUARD, APP_INTERCEPTOR, Reflector } from '@nestjs/core';
import { JwtService } from '@nestjs/jwt';
import { AuthGuard, PassportStrategy } from '@nestjs/passport';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { ThrottlerGuard, ThrottlerModule } from '@nestjs/throttler';
import { AcpAgent, ExtRequest, Prompt } from 'nestjs-acp';
import { ExtractJwt, Strategy } from 'passport-jwt';
import { describe, expect, it } from 'vitest';
import { startApp } from '../support/app.js';
import { bearer, GATEWAYS, knock } from './support.js';

const secret = 'a secret for tests';
const tokenOf = (sub, roles = [], expiresIn = 600) =>
  bearer(new JwtService({ secret }).sign({ sub, roles }, { expiresIn }));

@Injectable()
class JwtStrategy extends PassportStrategy(Strategy) {
  constructor() {
    super({ jwtFromRequest: ExtractJwt.fromAuthHeaderAsBearerToken(), secretOrKey: secret });
  }

  validate({ sub, roles }) {
    return { userId: sub, roles };
  }
}

@Injectable()
class JwtAuthGuard extends AuthGuard('jwt') {}

const Roles = Reflector.createDecorator<string[]>();
const requestOf = (context) => context.switchToHttp().getRequest();

@Injectable()
class RolesGuard {
  constructor(private readonly reflector: Reflector) {}

  canActivate(context) {
    const roles = this.reflector.get(Roles, context.getHandler());
    return !roles || roles.some((role) => requestOf(context).user.roles.includes(role));
  }
}

const CurrentUser = createParamDecorator((_data, context) => requestOf(context).user);
// On Fastify, middleware gets the raw request.
const Tenant = createParamDecorator(
  (_data, context) => (requestOf(context).raw ?? requestOf(context)).tenant,
);

class WithTenants {
  configure(consumer) {
    const tenant = (request, _response, next) => {
      request.tenant = request.headers['x-tenant'];
      next();
    };
    consumer.apply(tenant).forRoutes('{*all}');
  }
}

@AcpAgent()
class OfficeAgent {
  @Prompt()
  prompt(@CurrentUser() user, @Tenant() tenant) {
    return `${user.userId} at ${tenant}`;
  }

  @ExtRequest('_office/me')
  me(@CurrentUser() user) {
    return { name: user.userId };
  }

  @ExtRequest('_office/payroll')
  @Roles(['admin'])
  @UseGuards(RolesGuard)
  payroll() {
    return { total: 1 };
  }
}

describe.each(GATEWAYS)('the usual packages over %s on %s', (over, platform) => {
  const start = ({ providers = [], ...options }) =>
    startApp({
      platform,
      base: WithTenants,
      providers: [OfficeAgent, JwtStrategy, ...providers],
      ...options,
    });

  it.each([
    ['identify', { acp: { identify: JwtAuthGuard } }],
    ['a global guard', { providers: [{ provide: APP_GUARD, useClass: JwtAuthGuard }] }],
  ])('runs passport as %s, with roles, a tenant and @CurrentUser()', async (way, options) => {
    const { connect, address, logs } = await start(options);
    const at = (tenant, token) => connect({ over, headers: { ...token, 'x-tenant': tenant } });
    const alice = await at('acme', tokenOf('alice', ['admin']));
    const bob = await at('globex', tokenOf('bob'));
    expect(await alice.ask(await alice.newSession(), '')).toBe('alice at acme');
    expect(await bob.ask(await bob.newSession(), '')).toBe('bob at globex');
    expect(await alice.request('_office/payroll')).toEqual({ total: 1 });
    await expect(bob.request('_office/payroll')).rejects.toMatchObject({ code: 403 });

    for (const headers of [{}, bearer('forged'), tokenOf('late', [], -1)]) {
      const refusal =
        way === 'identify'
          ? await knock(over, address, { headers })
          : await (await connect({ over, headers })).newSession().catch(({ code }) => code);
      expect(refusal).toBe(way === 'identify' ? 401 : -32000);
    }
    expect(logs).toEqual([]);
  });

  it("throttles each method by the client's address, across connections", async () => {
    const { connect } = await start({
      imports: [ThrottlerModule.forRoot([{ limit: 2, ttl: 600_000 }])],
      providers: [{ provide: APP_GUARD, useClass: ThrottlerGuard }],
      adapter: platform === 'fastify' ? new FastifyAdapter({ trustProxy: true }) : undefined,
      setup: (app) => platform === 'express' && app.set('trust proxy', true),
    });
    const from = (ip) => connect({ over, headers: { 'x-forwarded-for': ip } });
    const peer = await from('192.0.2.1');
    await peer.newSession();
    await peer.newSession();
    await expect(peer.newSession()).rejects.toMatchObject({ code: 429 });
    await expect((await from('192.0.2.1')).newSession()).rejects.toMatchObject({ code: 429 });
    expect(await (await from('192.0.2.2')).newSession()).toEqual(expect.any(String));
  });

  it('never shares an answer through a global cache interceptor', async () => {
    const { connect } = await start({
      acp: { identify: JwtAuthGuard, globalEnhancers: ['guards', 'interceptors'] },
      imports: [CacheModule.register({ ttl: 600_000 })],
      providers: [{ provide: APP_INTERCEPTOR, useClass: CacheInterceptor }],
    });
    for (const name of ['alice', 'bob']) {
      const peer = await connect({ over, headers: tokenOf(name) });
      expect(await peer.request('_office/me')).toEqual({ name });
      expect(await peer.ask(await peer.newSession(), '')).toContain(name);
    }
  });
});
