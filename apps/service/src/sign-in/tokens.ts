import { createHash } from 'node:crypto';
import { SettingError } from '../setting-error.js';

/** The users of bearer tokens. A look-up's time depends on no token's content or length. */
export class TokenList {
  /** By the token's digest. A token that was given to two users stands for neither. */
  private readonly users = new Map<string, string | undefined>();

  get size(): number {
    return this.users.size;
  }

  /** Adds `user:token`. `place` names the entry, such as `entry 2`, since quoting it may leak a secret. */
  add(entry: string, setting: string, place: string): void {
    const [, user, token] = /^([^:]*[^:\s])\s*:\s*(\S+)$/.exec(entry) ?? [];
    if (!user || !token) throw new SettingError(`${setting}: ${place} must look like user:token.`);
    if (entry.includes(';'))
      throw new SettingError(`${setting}: ${place} has a semicolon. Commas go between entries.`);
    checkToken(`${setting}: the token of ${place}`, token);
    const digest = digestOf(token);
    const isRepeated = this.users.has(digest);
    if (!isRepeated) this.users.set(digest, user);
    else if (this.users.get(digest) !== user) this.users.set(digest, undefined);
    if (isRepeated) throw new SettingError(`${setting}: ${place} repeats a token.`);
  }

  userOf(token: string): string | undefined {
    return this.users.get(digestOf(token));
  }

  /** The users who have a token. */
  owners(): Set<string> {
    return new Set([...this.users.values()].filter((user) => user !== undefined));
  }
}

/** Throws unless `token` can be sent as a bearer token. */
export function checkToken(name: string, token: string | undefined): void {
  if (!token || /^[!-~]+$/.test(token)) return;
  throw new SettingError(`${name} has a space or a character that no header can hold.`);
}

function digestOf(token: string): string {
  return createHash('sha256').update(token).digest('hex');
}
