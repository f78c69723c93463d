import type { PermissionOptionKind } from '@agentclientprotocol/sdk';

/**
 * The schema's kind that is closest to one that an agent made up, such as `allow_persistent`. A kind
 * that doesn't say "once" may be remembered. Gives nothing where the name says neither yes nor no.
 */
export function standardKind(kind: string): PermissionOptionKind | undefined {
  const span = /once$/i.test(kind) ? 'once' : 'always';
  if (/^allow/i.test(kind)) return `allow_${span}`;
  return /^(reject|deny)/i.test(kind) ? `reject_${span}` : undefined;
}
