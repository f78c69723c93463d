import { CONSOLE_CHECK, ENCODED_TOKEN, encodeToken } from '#portable';

/** Why there is no connection. Only `unreachable` may pass without the user's help. */
export interface Refusal {
  reason: 'token' | 'forbidden' | 'unreachable';
  message: string;
}

/** The page's own address, which is the agent's. */
export function pageAddress(): string {
  return `${location.origin}${location.pathname}${location.search}`;
}

/** A browser doesn't tell a page why a WebSocket failed, so the page asks the server. */
export async function whyRefused(token: string): Promise<Refusal> {
  const bearer = encodeToken(token);
  const headers = new Headers({ [CONSOLE_CHECK]: bearer === token ? 'plain' : ENCODED_TOKEN });
  if (bearer) headers.set('authorization', `Bearer ${bearer}`);
  const request = { method: 'POST', headers, signal: AbortSignal.timeout(10_000) };
  const response = await fetch(pageAddress(), request).catch(() => undefined);
  if (!response) return { reason: 'unreachable', message: 'The server can’t be reached.' };
  if (response.ok) {
    const causes = 'The agent may have refused it, or a proxy may not pass upgrades on.';
    const message = `The server answers, but the WebSocket failed. ${causes}`;
    return { reason: 'unreachable', message };
  }
  if (response.status === 401) {
    const message = bearer ? 'The token was not accepted.' : 'This agent needs a token.';
    return { reason: 'token', message };
  }
  const isText = response.headers.get('content-type')?.startsWith('text/plain');
  const text = isText ? await response.text().catch(() => '') : '';
  const message = text.slice(0, 300) || `The server answered with status ${response.status}.`;
  if (response.status !== 403) return { reason: 'unreachable', message };
  const remedy = text.includes('allowedOrigins') ? ` Add ${location.origin} to it.` : '';
  return { reason: 'forbidden', message: message + remedy };
}
