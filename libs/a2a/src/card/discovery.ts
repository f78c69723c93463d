import type { AgentCard } from '@a2a-js/sdk';
import { guardedFetch, httpUrl } from '../transport/http.js';
import type { Sdk } from '../transport/sdk.js';
import { type DrivenTransport, headersOf } from '../transport/transport.js';
import type { Trust } from '../transport/trust.js';
import { A2aCardError, describe } from '../errors.js';
import { addressOf, trimmedPath } from './address.js';
import { parseCard } from './parse.js';

const MAX_CARD_BYTES = 4 * 1024 * 1024;
/** The card's name since A2A 0.3, and before. */
const CARD_PATHS = ['/.well-known/agent-card.json', '/.well-known/agent.json'];

/** What a search for a card needs. */
export interface CardSearch {
  sdk: Sdk;
  transports: readonly DrivenTransport[];
  trust: Trust;
  warn(this: void, message: string): void;
}

/** A place has no card, and the next may. Any other failure ends the search. */
class Miss extends Error {}

/** Where a card is looked for, in order. The first is its proper place. */
export function cardPlaces(given: string | URL): [URL, ...URL[]] {
  let url: URL;
  try {
    url = httpUrl(String(given));
  } catch (error) {
    throw new A2aCardError(String(given).replace(/\/\/[^/]*@/, '//'), error);
  }
  const path = trimmedPath(url);
  const named = CARD_PATHS.find((end) => path.endsWith(end));
  if (!named && path.endsWith('.json')) return [url];
  const segments = path.slice(0, named ? -named.length : undefined).split('/');
  const bases = segments.map((_, up) => segments.slice(0, segments.length - up).join('/'));
  const paths = (named ? bases.slice(0, 1) : bases).flatMap((base) =>
    CARD_PATHS.map((end) => base + end),
  );
  const ordered = new Set(named ? [path, ...paths] : [...paths, url.pathname]);
  return [...ordered].map((pathname) => Object.assign(new URL(url), { pathname })) as [URL];
}

/** Finds the card of the agent at `given`. It never leaves that origin, but for a trusted redirect. */
export async function findCard(
  given: URL,
  search: CardSearch,
  signal: AbortSignal,
): Promise<{ card: AgentCard; url: URL }> {
  const [proper, ...others] = cardPlaces(given);
  const get = await cardGetter(proper, search, signal);
  let failure: Miss;
  try {
    return { card: await readCard(await get(proper), search), url: proper };
  } catch (error) {
    if (!(error instanceof Miss)) throw error;
    failure = error;
  }
  let stranger = '';
  for (const url of others) {
    const card = await get(url)
      .then((response) => readCard(response, search))
      .catch(() => signal.throwIfAborted());
    if (!card) continue;
    if (describes(card, url, given, search.trust)) {
      search.warn(`There is no agent card at ${proper.href}, so the one at ${url.href} is used.`);
      return { card, url };
    }
    stranger ||= `. The card at ${url.href} is for another address. If it is the agent's, use that URL.`;
  }
  throw new Error(failure.message + stranger, { cause: failure.cause });
}

/** A host may have many agents, so a card from further up counts only if it names the given URL. */
function describes(card: AgentCard, cardUrl: URL, given: URL, trust: Trust): boolean {
  const path = trimmedPath(given);
  const isBelow = (url: URL): boolean => `${trimmedPath(url)}/`.startsWith(`${path}/`);
  if (isBelow(cardUrl) || path.endsWith('.json')) return true;
  return card.supportedInterfaces.some(({ url }) => {
    try {
      return isBelow(addressOf(url, cardUrl, trust));
    } catch {
      return false;
    }
  });
}

/** The card may be behind the agent's sign-in, so a transport lends its headers. */
async function cardGetter(
  home: URL,
  { transports, trust }: CardSearch,
  signal: AbortSignal,
): Promise<(url: URL) => Promise<Response>> {
  const lenders = transports.filter(({ driver }) => driver.headers ?? driver.fetch);
  const lender = (lenders.find(({ name }) => name !== 'GRPC') ?? lenders[0])?.driver;
  const headers = new Headers(await headersOf(lender ?? {}));
  headers.set('A2A-Version', '1.0');
  const get = guardedFetch(lender?.fetch, (next) => !lender || trust.allows(next, home));
  return (url) => get(url, { headers: Object.fromEntries(headers), signal });
}

async function readCard(response: Response, { sdk, warn }: CardSearch): Promise<AgentCard> {
  // An endpoint may answer a GET with a stream that never ends.
  if (!response.ok || response.headers.get('content-type')?.startsWith('text/event-stream')) {
    await response.body?.cancel();
    const what = response.ok ? 'with a stream' : `${response.status} ${response.statusText}`;
    throw new Miss(`the server answered ${what}`.trim());
  }
  const text = await readText(response);
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch (cause) {
    throw new Miss(`it is not JSON (${describe(cause)})`, { cause });
  }
  try {
    return parseCard(sdk, json, warn);
  } catch (cause) {
    throw new Miss(describe(cause), { cause });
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
