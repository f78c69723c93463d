import { beforeAll, describe, expect, it } from 'vitest';
import { manifest, requiredPeers } from '../manifest.js';
import {
  compile,
  expectInstallsToHelp,
  install,
  scratch,
  servesOnTheNetwork,
  tarball,
  TYPESCRIPT,
} from './checks.js';

const oldest = (name) => `${name}@${/[\d.]+/.exec(manifest.peerDependencies[name])[0]}`;
const WEBSOCKET = ['@nestjs/platform-ws', '@nestjs/websockets'];
// Not every registry has the first patches of platform-ws.
const OLDEST_WEBSOCKET = ['@nestjs/platform-ws@~11.0.0', oldest('@nestjs/websockets')];

describe.each([
  {
    title: 'Fastify only',
    platform: 'fastify',
    absent: 'express',
    packages: ['@nestjs/platform-fastify', ...WEBSOCKET],
  },
  {
    title: 'the oldest peers, with Express only',
    platform: 'express',
    absent: 'fastify',
    packages: [
      '@nestjs/platform-express@11.0.0',
      ...requiredPeers.map(oldest),
      ...OLDEST_WEBSOCKET,
    ],
  },
])('$title', ({ platform, absent, packages }) => {
  const app = scratch(platform);

  beforeAll(async () => {
    await install(app, [tarball, ...TYPESCRIPT, ...packages]);
    app.copy('test/packaging/apps/server', 'server');
    await compile(app, [`server/${platform}.ts`], { skipLibCheck: true });
  });

  it(`has no ${absent}`, () => {
    expect(app.has(absent)).toBe(false);
  });

  servesOnTheNetwork(app, `out/server/${platform}.js`);

  it('serves the agent over A2A, after the install that it asks for', async () => {
    await expectInstallsToHelp(app, ['npm install @a2a-js/sdk'], 'a2aServer', platform);
    expect(app.has(absent)).toBe(false);
  });
});
