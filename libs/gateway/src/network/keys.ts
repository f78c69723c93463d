import { z } from 'zod';
import { describeIssues } from '#portable';
import { OptionError } from '../option-error.js';

/** A key, with the one server that it is for. */
export interface KeyOptions {
  value: string | undefined;
  /** The API's base URL. Default, for a known key: what `urlVariable` holds, or else the provider's. */
  upstream?: string;
  /** The variable from which the agent takes that base URL. A known key has a default. */
  urlVariable?: string;
}

/**
 * Keys that the agent can use but not read, by their variable's name. `GEMINI_API_KEY`,
 * `ANTHROPIC_API_KEY` and `OPENAI_API_KEY` are known, and need only their value.
 */
export type Keys = Readonly<Record<string, string | KeyOptions | undefined>>;

export interface Key {
  name: string;
  value: string;
  upstream: URL;
  urlVariable: string;
}

const KNOWN = new Map([
  ['GEMINI_API_KEY', ['GOOGLE_GEMINI_BASE_URL', 'https://generativelanguage.googleapis.com']],
  ['ANTHROPIC_API_KEY', ['ANTHROPIC_BASE_URL', 'https://api.anthropic.com']],
  ['OPENAI_API_KEY', ['OPENAI_BASE_URL', 'https://api.openai.com/v1']],
]);

const UNKNOWN = `Needed for a key other than ${[...KNOWN.keys()].join(', ')}`;
const variable = z.string(UNKNOWN).regex(/^\w+$/, "Expected a variable's name");
const schema = z.strictObject({
  name: variable,
  value: z
    .string({
      error: ({ input }) =>
        typeof input === 'function'
          ? 'Expected a string. For a key for each user, make `keys` itself the function'
          : 'The key is not set',
    })
    .trim()
    .regex(/^[!-~]+$/, 'Expected a key, in printable ASCII with no space'),
  urlVariable: variable,
  upstream: z
    .string(UNKNOWN)
    .trim()
    .refine(
      (text) => /^https?:\/\/[^/?#@]+(\/[^?#]*)?$/i.test(text) && URL.canParse(text),
      'Expected a base URL, such as https://api.example.com/v1',
    )
    .transform((text) => new URL(text)),
});

/** Checks the keys, and gives each its upstream. A base URL in `env` replaces a known provider's. */
export function resolveKeys(keys: Keys, env: NodeJS.ProcessEnv): Key[] {
  const taken = new Set<string>();
  return Object.entries(keys).map(([name, given]) => {
    const options = typeof given === 'object' && given ? given : { value: given };
    const [knownVariable, provider] = KNOWN.get(name) ?? [];
    const { urlVariable = knownVariable }: KeyOptions = options;
    const named = urlVariable && (env[urlVariable] || process.env[urlVariable]);
    const { upstream = named || provider }: KeyOptions = options;
    const { data: key, error } = schema.safeParse({ ...options, name, urlVariable, upstream });
    if (error) throw new OptionError('keys', `${name}: ${describeIssues(error.issues)}.`);
    if (taken.has(key.urlVariable))
      throw new OptionError('keys', `${name}: another key has the urlVariable ${urlVariable} too.`);
    taken.add(key.urlVariable);
    return key;
  });
}
