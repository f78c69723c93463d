import { beforeAll, describe, expect, it } from 'vitest';
import { readJson, root } from '../manifest.js';
import { compileTypings, outcomeOf, scratch, servesOnTheNetwork, tarball } from './checks.js';

describe.each([
  { major: '11', type: undefined, runner: 'jest' },
  { major: '12', type: 'module', runner: 'vitest' },
])('the app that `nest new` makes on Nest $major, with $runner', ({ major, type, runner }) => {
  const app = scratch(`nest-${major}`);
  const manifest = () => readJson(app.path, 'package.json');

  beforeAll(async () => {
    const options = ['--directory', '.', '--strict', '--skip-git', '--skip-install', '-p', 'npm'];
    await app.npm('exec', '--yes', '--', `@nestjs/cli@${major}`, 'new', 'app', ...options);
    await app.npm('install', tarball);
  });

  it('has the expected Nest and module system', () => {
    expect(app.versionOf('@nestjs/core').split('.')[0]).toBe(major);
    expect(manifest().type).toBe(type);
  });

  it('says what the websocket option needs', async () => {
    expect(await outcomeOf(app, 'websocket')).toContain(
      'Run: npm install @nestjs/platform-ws @nestjs/websockets (on Nest 11, add @11 to each)',
    );
  });

  it.runIf(major === '11')('has the typings with "module": "commonjs" too', async () => {
    expect(
      await compileTypings(app, 'typings.ts', { module: 'commonjs', esModuleInterop: true }),
    ).toBe('');
  });

  describe('with an agent', () => {
    beforeAll(async () => {
      await app.npm('install', `@nestjs/platform-ws@${major}`, `@nestjs/websockets@${major}`);
      await app.run('rm', ['-f', 'typings.ts', 'all-typings.ts']);
      app.copy('test/packaging/apps/server/echo.module.ts', 'src/server/echo.module.ts');
      app.copy('test/packaging/apps/server/express.ts', 'src/server/express.ts');
      await app.npm('run', 'build');
    });

    servesOnTheNetwork(app, 'dist/server/express.js');

    it('passes its tests', async () => {
      app.copy('test/packaging/apps/echo-spec.ts', 'src/echo.spec.ts');
      app.copy('test/packaging/apps/builder.cjs', 'builder.cjs');
      if (runner === 'jest') {
        const jest = {
          ...manifest().jest,
          ...readJson(root, 'test/examples/installing-jest.json'),
        };
        // The test is shared with the ESM app, whose imports need the extension.
        jest.moduleNameMapper = { '^(\\./server/echo\\.module)\\.js$': '$1' };
        app.write('package.json', { ...manifest(), jest });
      }
      const json = runner === 'jest' ? '--json' : '--reporter=json';
      await app.npm('test', '--', json, '--outputFile=results.json');
      expect(readJson(app.path, 'results.json')).toMatchObject({
        success: true,
        numPassedTests: 7,
      });
    });
  });
});
