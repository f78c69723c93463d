import { expect, it } from 'vitest';
import { SettingError } from './setting-error.js';
import { readSettings } from './settings.js';

const ISSUER = 'https://login.example';

it.each([
  [{ HOST: '0.0.0.0' }, 'ACP_TOKENS'],
  [{ PORT: 'eighty' }, 'PORT'],
  [{ ACP_TOKENS: 'alice:a,secret' }, 'ACP_TOKENS: entry 2'],
  [{ ACP_TOKENS: 'alice:secret,bob:secret' }, 'repeats a token'],
  [{ ACP_TOKENS: 'alice:secreté' }, 'the token of entry 1 has'],
  [{ ACP_TOKENS: 'alice:secret;bob:b' }, 'Commas go between'],
  [{ ACP_TOKENS_FILE: 'no-such-file' }, 'ACP_TOKENS_FILE: ENOENT'],
  [{ ACP_TOKENS_FILE: 'LICENSE' }, 'ACP_TOKENS_FILE: line 1 must look like user:token'],
  [{ ACP_STORE: 'mysql://me:secret@db.example/db' }, 'ACP_STORE must be'],
  [{ ACP_STORE: 'sqlite:a.db' }, 'with no prefix'],
  [{ ACP_STORE: 'Memory' }, 'ACP_STORE must be'],
  [{ ACP_ORIGINS: 'example.com' }, 'ACP_ORIGINS'],
  [{ ACP_ORIGINS: 'http://a:port' }, 'ACP_ORIGINS'],
  [{ ACP_ORIGINS: 'wss://example.com' }, 'ACP_ORIGINS'],
  [{ ACP_JWT_ISSUER: ISSUER }, 'also needs ACP_JWT_AUDIENCE and ACP_JWKS_URL'],
  [{ ACP_JWT_REQUIRE: 'groups=dev' }, 'also needs ACP_JWT_ISSUER'],
  [{ ACP_JWT_ISSUER: ISSUER, ACP_JWT_AUDIENCE: 'a', ACP_JWKS_URL: 'keys' }, 'ACP_JWKS_URL must be'],
  [{ ACP_A2A: 'maybe' }, 'ACP_A2A must be true or false'],
  [{ ACP_A2A: '1', ACP_A2A_URL: 'a.example' }, 'ACP_A2A_URL must be'],
  [{ ACP_PROTOCOL_VERSIONS: '1,3' }, 'must be 1, 2 or 1,2'],
])('refuses %j, and quotes no secret', (env, cause) => {
  const read = () => readSettings('agent', env, false);
  expect(read).toThrow(SettingError);
  expect(read).toThrow(cause);
  expect(read).not.toThrow('secret');
});
