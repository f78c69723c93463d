import type { ModelSettings } from './model.settings.js';

const LONGEST = 500;
/** The ends of a shorter secret would match ordinary words. */
const LONG_SECRET = 12;

/** The reason in an error's body. Endpoints agree on no shape for it. */
export function reasonIn(body: unknown): string {
  if (typeof body === 'string') return reasonInText(body);
  if (Array.isArray(body)) return body.map(reasonIn).filter(Boolean).join('; ');
  const { error, errors, message, detail, msg, loc } = Object(body) as Record<string, unknown>;
  const reason = [message, error, errors, detail, msg].map((part) => part && reasonIn(part));
  const text = (reason.find(Boolean) as string | undefined) ?? '';
  return text && Array.isArray(loc) ? `${loc.join('.')}: ${text}` : text;
}

function reasonInText(text: string): string {
  if (/^\s*</.test(text)) return /<title>([^<]*)/i.exec(text)?.[1] ?? '';
  try {
    return reasonIn(JSON.parse(text));
  } catch {
    return text;
  }
}

/** What an endpoint said, on one short line and with no key, whole or abbreviated. */
export function quotable(said: string, { apiKey, url }: ModelSettings): string {
  const inAddress = [...url.searchParams.values()].filter(({ length }) => length >= LONG_SECRET);
  const secrets = apiKey ? [apiKey, ...inAddress] : inAddress;
  const ends = secrets
    .filter(({ length }) => length >= LONG_SECRET)
    .flatMap((secret) => [secret.slice(0, 6), secret.slice(-4)]);
  const text = secrets
    .reduce((rest, secret) => rest.replaceAll(secret, '[the key]'), said)
    .trim()
    .split(/\s+/, LONGEST)
    .map((word) => (ends.some((end) => word.includes(end)) ? '[the key]' : word))
    .join(' ');
  return text.length > LONGEST ? `${text.slice(0, LONGEST)}…` : text;
}
