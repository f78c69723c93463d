import { JwtService } from '@nestjs/jwt';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { AppModule } from '../examples/network-app.js';
import { startApp } from '../support/app.js';
import { agentOf, bearer, knock, TRANSPORTS } from './support.js';

describe.each(TRANSPORTS)("the manual's network examples over %s", (over) => {
  it('serves an agent', async () => {
    const { connect } = await startApp({ platform: 'express', acp: false, imports: [AppModule] });
    const peer = await connect({ over, path: '/acp/notes' });
    expect(await peer.ask(await peer.newSession(), 'milk')).toBe('Noted: milk');
  });

  it('identifies by a JWT', async () => {
    const secret = 'a secret for tests';
    vi.stubEnv('JWT_SECRET', secret);
    onTestFinished(() => void vi.unstubAllEnvs());
    const { acpModule } = await import('../examples/network-identify.js');
    const providers = [agentOf((turn) => turn.user.sub)];
    const { connect, address } = await startApp({
      platform: 'express',
      acp: false,
      imports: [acpModule],
      providers,
    });
    expect(await knock(over, address)).toBe(401);
    const peer = await connect({
      over,
      headers: bearer(new JwtService({ secret }).sign({ sub: 'alice' })),
    });
    expect(await peer.ask(await peer.newSession(), 'who')).toBe('alice');
  });
});
