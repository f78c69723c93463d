import type { AgentCard } from '@a2a-js/sdk';
import { A2aCardError } from '../errors.js';
import { guardedFetch, httpUrl } from './http.js';
import { legacyCompat, type Sdk } from './sdk.js';
import { type A2aTransport, headersOf } from './transport.js';
import type { Trust } from './trust.js';

const MAX_CARD_BYTES = 4 * 1024 * 1024;

/** The card's place under the agent's URL. Resolving a relative URL would drop the last segment. */
export function cardUrlOf(agentUrl: string | URL): URL {
  try {
    const url = httpUrl(String(agentUrl));
    if (!url.pathname.endsWith('.json')) {
      url.pathname = `${url.pathname.replace(/\/+$/, '')}/.well-known/agent-card.json`;
    }
    return url;
  } catch (error) {
    throw new A2aCardError(String(agentUrl).replace(/\/\/[^/]*@/, '//'), error);
  }
}

/** Fetches the card's JSON. It may be behind the agent's sign-in, so a transport lends its headers. */
export async function fetchCard(
  url: URL,
  transports: readonly A2aTransport[],
  trust: Trust,
  signal: AbortSignal,
): Promise<unknown> {
  const lenders = transports.filter(({ driver }) => driver.headers ?? driver.fetch);
  const lender = (lenders.find(({ name }) => name !== 'GRPC') ?? lenders[0])?.driver;
  const headers = new Headers(await headersOf(lender ?? {}));
  headers.set('A2A-Version', '1.0');
  const get = guardedFetch(lender?.fetch, (next) => !lender || trust.allows(next, url));
  const response = await get(url, { headers: Object.fromEntries(headers), signal });
  if (!response.ok) {
    await response.body?.cancel();
    throw new Error(`the server answered ${response.status} ${response.statusText}`.trim());
  }
  const text = await readText(response);
  try {
    return JSON.parse(text);
  } catch (cause) {
    throw new Error(`it is not JSON (${(cause as Error).message})`, { cause });
  }
}

async function readText({ body }: Response): Promise<string> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of body ?? []) {
    chunks.push(chunk);
    if ((size += chunk.length) > MAX_CARD_BYTES) throw new Error('it is larger than 4 MiB');
  }
  // Unlike `toString`, this drops a BOM.
  return new TextDecoder().decode(Buffer.concat(chunks));
}

/** Makes a complete 1.0 card of a 0.3 card, a 1.0 card's JSON, or the SDK's own object. */
export function parseCard(sdk: Sdk, raw: unknown): AgentCard {
  if (typeof raw !== 'object' || raw === null || Array.isArray(raw)) {
    throw new Error('it is not a JSON object');
  }
  const given = raw as Partial<AgentCard> & { url?: unknown };
  if (typeof given.name !== 'string') throw new Error('it has no `name`');
  if (!given.supportedInterfaces?.length && typeof given.url === 'string') {
    // Cards in the field leave out lists that are empty.
    const empty = { capabilities: {}, skills: [], defaultInputModes: [], defaultOutputModes: [] };
    const legacy = { ...empty, ...given };
    delete legacy.supportedInterfaces;
    return new sdk.DefaultAgentCardResolver({ legacyCompat }).normalizeAgentCard(legacy);
  }
  if (!Array.isArray(given.supportedInterfaces)) {
    throw new Error('it has neither a `supportedInterfaces` list nor a `url`');
  }
  const broken = given.supportedInterfaces.findIndex((entry) => typeof entry?.url !== 'string');
  if (broken >= 0) throw new Error(`supportedInterfaces[${broken}] has no \`url\``);
  const card = sdk.AgentCard.fromJSON(given);
  // `fromJSON` empties a scheme that is already in the SDK's form.
  for (const [name, entry] of Object.entries(given.securitySchemes ?? {})) {
    if (entry.scheme?.$case) card.securitySchemes = { ...card.securitySchemes, [name]: entry };
  }
  return card;
}
