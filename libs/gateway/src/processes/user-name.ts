import { createHash } from 'node:crypto';
import type { AcpContext } from 'nestjs-acp';
import { CallContext } from '#internal';

/** The name of the caller's folder. No two owners get the same, also where file names ignore case. */
export function userNameOf(context: AcpContext): string {
  const owner = CallContext.ownerOf(context);
  if (owner === undefined) return '_anonymous';
  if (/^[a-z\d][a-z\d_-]{0,63}$/.test(owner)) return owner;
  const digest = createHash('sha256').update(owner).digest('hex').slice(0, 16);
  return `${owner.replace(/\W/g, '_').slice(0, 40)}.${digest}`;
}
