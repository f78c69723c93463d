import { expect, it } from 'vitest';
import { resolveKeys } from './keys.js';

it('knows the usual keys, unless a variable or an option names another upstream', () => {
  const keys = {
    GEMINI_API_KEY: ' a\n',
    ANTHROPIC_API_KEY: { value: 'b', upstream: 'https://llm.test/claude' },
    OPENAI_API_KEY: 'c',
    OTHER: { value: 'd', upstream: 'http://other.test', urlVariable: 'OTHER_URL' },
  };
  const env = { OPENAI_BASE_URL: 'https://llm.test/v1', ANTHROPIC_BASE_URL: 'https://no.test' };
  expect(
    resolveKeys(keys, env).map((key) => `${key.value} ${key.urlVariable} ${key.upstream}`),
  ).toEqual([
    'a GOOGLE_GEMINI_BASE_URL https://generativelanguage.googleapis.com/',
    'b ANTHROPIC_BASE_URL https://llm.test/claude',
    'c OPENAI_BASE_URL https://llm.test/v1',
    'd OTHER_URL http://other.test/',
  ]);
});

it.each([
  [{ GEMINI_API_KEY: undefined }, 'GEMINI_API_KEY: value: The key is not set'],
  [{ GEMINI_API_KEY: () => 'secret' }, 'make `keys` itself the function'],
  [{ GEMINI_API_KEY: 'a secret' }, 'with no space'],
  [{ OTHER: 'secret' }, 'OTHER: urlVariable: Needed for a key other than GEMINI_API_KEY'],
  [{ OPENAI_API_KEY: { value: 'secret', upstream: 'llm.test' } }, 'Expected a base URL'],
  [{ OPENAI_API_KEY: { value: 'secret', url: 'https://llm.test' } }, '"url"'],
  [
    {
      OPENAI_API_KEY: 'secret',
      GEMINI_API_KEY: { value: 'secret', urlVariable: 'OPENAI_BASE_URL' },
    },
    'another key',
  ],
])('refuses %j, and quotes no key', (keys: any, cause) => {
  expect(() => resolveKeys(keys, {})).toThrow(cause);
  expect(() => resolveKeys(keys, {})).not.toThrow('secret');
});
