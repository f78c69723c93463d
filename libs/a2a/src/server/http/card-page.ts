import { createHash } from 'node:crypto';
import type { AgentCard } from '@a2a-js/sdk';
import type { A2ARequestHandler } from '@a2a-js/sdk/server';
import { type EndpointExchange, Refusal } from '#internal';
import type { ServerSdk } from '../tasks/sdk.js';
import { versionOf } from './requests.js';

export const CARD_ROUTES = ['/.well-known/agent-card.json', '/.well-known/agent.json'];

/** What is served, in the order of preference. */
export const INTERFACES = [
  { protocolBinding: 'JSONRPC', protocolVersion: '1.0' },
  { protocolBinding: 'HTTP+JSON', protocolVersion: '1.0' },
  { protocolBinding: 'JSONRPC', protocolVersion: '0.3' },
];

/**
 * Answers with the card, addressed as this request was. Nothing of that is kept, and shared caches
 * are told to keep nothing, so a forged `Host` misleads only its sender.
 */
export async function sendCard(
  sdk: ServerSdk,
  exchange: EndpointExchange,
  card: AgentCard,
  url = addressOf(exchange),
): Promise<void> {
  const { raw, response } = exchange;
  if (raw.method !== 'GET' && raw.method !== 'HEAD') {
    throw new Refusal(405, 'Use GET.', { allow: 'GET, HEAD' });
  }
  const supportedInterfaces = INTERFACES.map((it) => ({ ...it, url, tenant: '' }));
  const whole = { ...card, supportedInterfaces };
  const current = sdk.AgentCard.toJSON(whole) as object;
  const isLegacy = versionOf(exchange).startsWith('0.');
  const body = JSON.stringify({ ...current, ...(isLegacy && (await legacyCardOf(sdk, whole))) });
  const etag = `W/"${createHash('sha256').update(body).digest('base64url')}"`;
  const headers = {
    etag,
    'cache-control': 'private, max-age=300',
    vary: [response.getHeader('vary') ?? [], 'A2A-Version'].flat().join(', '),
  };
  if (raw.headers['if-none-match'] === etag) return void response.writeHead(304, headers).end();
  response.writeHead(200, { ...headers, 'content-type': 'application/json' }).end(body);
}

/**
 * Both platforms take the protocol and the host from a proxy's headers only if they trust that proxy.
 * Anybody is believed about TLS: a false `https` misleads only its sender, and a false `http` has
 * callers send their token in clear.
 */
function addressOf({ request, raw, base }: EndpointExchange): string {
  const { 'x-forwarded-proto': protocols = '', forwarded = '' } = raw.headers;
  const isTls = /\bhttps\b/i.test(String(protocols)) || /\bproto="?https\b/i.test(forwarded);
  const origin = `${isTls ? 'https' : String(request.protocol)}://${request.host ?? ''}`;
  const url = URL.canParse(origin) ? new URL(origin) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.href !== `${url.origin}/`) {
    throw new Refusal(400, "The request's host is not a valid one.");
  }
  return url.origin + base;
}

/** The SDK offers its conversion of a card to 0.3 only through this call. */
function legacyCardOf(sdk: ServerSdk, card: AgentCard): Promise<object> {
  const source = { getAuthenticatedExtendedAgentCard: async () => card };
  return new sdk.LegacyRestTransportHandler(
    source as unknown as A2ARequestHandler,
  ).getAuthenticatedExtendedAgentCard(new sdk.ServerCallContext());
}
