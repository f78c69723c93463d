/** Reconnecting is between this command and the server. Each side must see none of it. */
export function withoutOurMeta<T extends { _meta?: Record<string, unknown> | null }>(value: T): T {
  if (!value._meta) return value;
  const kept = Object.entries(value._meta).filter(([key]) => !key.startsWith('nestjs-acp/'));
  return { ...value, _meta: kept.length > 0 ? Object.fromEntries(kept) : undefined };
}
