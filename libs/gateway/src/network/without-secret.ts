import { Transform } from 'node:stream';

/**
 * Replaces an ASCII secret in a stream of bytes, as when an error quotes the key. It holds back only
 * the end of a chunk that may be the secret's start, so each event of a stream passes at once.
 */
export function withoutSecret(secret: string, replacement: string): Transform {
  let held = '';
  return new Transform({
    transform(chunk: Buffer, _encoding, done) {
      const parts = (held + chunk.toString('latin1')).split(secret);
      const last = parts.pop() ?? '';
      let start = Math.max(0, last.length - secret.length + 1);
      while (!secret.startsWith(last.slice(start))) start++;
      held = last.slice(start);
      done(null, Buffer.from([...parts, last.slice(0, start)].join(replacement), 'latin1'));
    },
    flush: (done) => done(null, Buffer.from(held, 'latin1')),
  });
}
