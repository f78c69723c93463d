import type { PermissionOptionKind, RequestPermissionRequest } from '@agentclientprotocol/sdk';

/**
 * The schema's kind that is closest to one that an agent made up, such as `allow_persistent`. A kind
 * that doesn't say "once" may be remembered. Gives nothing where the name says neither yes nor no.
 */
export function standardKind(kind: string): PermissionOptionKind | undefined {
  const span = /once$/i.test(kind) ? 'once' : 'always';
  if (/^allow/i.test(kind)) return `allow_${span}`;
  return /^(reject|deny)/i.test(kind) ? `reject_${span}` : undefined;
}

/**
 * An agent's permission request as an editor can read it, for a program that passes it on. A kind
 * of option that says neither yes nor no becomes `allow_always`, which asks for the most care.
 */
export function withStandardKinds(request: RequestPermissionRequest): RequestPermissionRequest {
  const options = request.options.map((option) => ({
    ...option,
    kind: standardKind(option.kind) ?? 'allow_always',
  }));
  return { ...request, options };
}
