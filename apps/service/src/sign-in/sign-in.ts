import type { IncomingMessage } from 'node:http';
import { resolve } from 'node:path';
import { SettingError } from '../setting-error.js';
import { readClaimRules } from './claims.js';
import { type JwtSettings, JwtVerifier } from './jwt.js';
import { TokensFile } from './tokens-file.js';
import { TokenList } from './tokens.js';

/** Whom a token stands for. */
export interface User {
  id: string;
  /** There for a token from the tokens file. It tells whether that has left it since. */
  isRevoked?(): Promise<boolean>;
}

/** The ways to sign in. Any of them lets a user in. */
export interface SignIn {
  tokens: TokenList;
  file: TokensFile | undefined;
  jwt: JwtSettings | undefined;
}

const JWT_VARIABLES = ['ACP_JWT_ISSUER', 'ACP_JWT_AUDIENCE', 'ACP_JWKS_URL'];
const CLAIM_VARIABLES = ['ACP_JWT_USER_CLAIM', 'ACP_JWT_REQUIRE', 'ACP_JWT_TRUSTED_CLAIMS'];

/** Nothing, if the environment sets up no way to sign in. */
export function readSignIn(env: NodeJS.ProcessEnv): SignIn | undefined {
  const tokens = readTokens(env.ACP_TOKENS);
  const path = env.ACP_TOKENS_FILE?.trim();
  const file = path ? new TokensFile(resolve(path)) : undefined;
  const jwt = readJwt(env);
  return tokens.size > 0 || file || jwt ? { tokens, file, jwt } : undefined;
}

/** An `identify` function for bearer tokens. */
export function identifyBy({
  tokens,
  file,
  jwt,
}: SignIn): (request: IncomingMessage) => Promise<User | undefined> {
  let verifier: Promise<JwtVerifier> | undefined;
  return async ({ headers }) => {
    const token = /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1];
    if (!token) return undefined;
    let id = tokens.userOf(token);
    const listed = id === undefined ? await file?.userOf(token) : undefined;
    if (listed)
      return { id: listed, isRevoked: async () => (await file?.userOf(token)) !== listed };
    if (jwt) id ??= await (await (verifier ??= JwtVerifier.create(jwt))).userOf(token);
    return id === undefined ? undefined : { id };
  };
}

function readTokens(list = ''): TokenList {
  const tokens = new TokenList();
  const entries = list.split(',').filter((entry) => entry.trim());
  for (const [index, entry] of entries.entries())
    tokens.add(entry.trim(), 'ACP_TOKENS', `entry ${index + 1}`);
  if (list.trim() && tokens.size === 0)
    throw new SettingError('ACP_TOKENS must look like user:token.');
  return tokens;
}

function readJwt(env: NodeJS.ProcessEnv): JwtSettings | undefined {
  const [issuer, audience, address] = JWT_VARIABLES.map((name) => env[name]?.trim());
  if (![...JWT_VARIABLES, ...CLAIM_VARIABLES].some((name) => env[name]?.trim())) return undefined;
  if (!issuer || !audience || !address) {
    const missing = JWT_VARIABLES.filter((name) => !env[name]?.trim());
    throw new SettingError(`Signing in with JWTs also needs ${missing.join(' and ')}.`);
  }
  const jwksUrl = URL.parse(address);
  if (!jwksUrl || !/^https?:$/.test(jwksUrl.protocol) || jwksUrl.username || jwksUrl.password) {
    throw new SettingError(
      'ACP_JWKS_URL must be an address with no password, such as https://login.example.com/jwks.json.',
    );
  }
  return { issuer, audience, jwksUrl, ...readClaimRules(env) };
}
