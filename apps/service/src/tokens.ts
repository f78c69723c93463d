import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';

/** Whom a token stands for. */
export interface User {
  id: string;
}

/** An `identify` function for bearer tokens. Its time depends on no token's content or length. */
export function identifyByToken(
  tokens: ReadonlyMap<string, string>,
): (request: IncomingMessage) => User | undefined {
  const known = [...tokens].map(([token, id]) => ({ digest: digestOf(token), id }));
  return ({ headers }) => {
    const given = digestOf(/^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1] ?? '');
    const [match] = known.filter(({ digest }) => timingSafeEqual(digest, given));
    return match && { id: match.id };
  };
}

function digestOf(token: string): Buffer {
  return createHash('sha256').update(token).digest();
}
