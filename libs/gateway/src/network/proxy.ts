import type { LookupAddress, lookup as Lookup } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { Agent, type IncomingMessage, type Server } from 'node:http';
import { networkInterfaces } from 'node:os';
import type Addresses from 'ipaddr.js';
import type * as ProxyChain from 'proxy-chain';
import { peerError, wrongPeerVersion } from '#portable';
import { isPublic } from './addresses.js';
import { companyProxyFor } from './company-proxy.js';
import {
  type Destination,
  destinationOf,
  destinationOfUrl,
  HOST_PATTERN,
  nameOf,
  reachOf,
} from './hosts.js';
import { serveInTurn } from './serve-in-turn.js';

/** How many different refusals of one process are logged. */
const MOST_LOGGED = 100;

export interface ProxyRules {
  allow: readonly string[];
  /** The variables that name the company's own proxy. */
  env: NodeJS.ProcessEnv;
  /** The sandbox's other servers, for a client that takes no notice of `NO_PROXY`. */
  ownServerAt(this: void, destination: Destination): Server | undefined;
  warn(this: void, message: string): void;
}

/** The HTTP proxy through which one sandbox reaches what `allow` opens. It doesn't listen yet. */
export async function proxyServer({ allow, env, ownServerAt, warn }: ProxyRules): Promise<Server> {
  const [{ Server: Proxy, RequestError }, ipaddr] = await loadLibraries();
  const httpAgent = new Agent({ keepAlive: true, timeout: 5000 });
  const logged = new Set<string>();

  function refusal(destination: Destination, why: string): Error {
    const name = nameOf(destination);
    const message = `The sandbox may not reach ${name}: ${why}. An operator can allow it with --sandbox-allow ${name} or sandbox.network.allow.`;
    if (logged.size < MOST_LOGGED && !logged.has(name)) {
      logged.add(name);
      warn(message);
    }
    return new RequestError(`${message}\n`, 403);
  }

  async function route(
    request: ProxyChain.PrepareRequestFunctionOpts,
  ): Promise<ProxyChain.PrepareRequestFunctionResult> {
    const destination = destinationOf(request.hostname, request.port);
    const own = ownServerAt(destination);
    if (own) return { customConnectServer: own };
    if (!normalize(request.request, destination))
      throw new RequestError('The proxy needs a plain host, and a length for this body.\n', 400);
    // Before the look-up, which would itself carry a name to the outside.
    const reach = reachOf(allow, destination);
    if (reach === 'none') throw refusal(destination, 'it is not among the allowed hosts');
    const { host } = destination;
    const upstreamProxyUrl = companyProxyFor(env, request.isHttp ? 'http' : 'https', destination);
    const addresses = await lookup(host, { all: true }).catch(() => []);
    // Where all traffic takes a proxy, often only that can resolve the internet's names.
    const isLeftToProxy = upstreamProxyUrl && (reach === 'any' || host.includes('.'));
    if (addresses.length === 0 && !isLeftToProxy)
      throw new RequestError(`The name ${host} could not be resolved.\n`, 502);
    const ours = ownAddresses();
    if (reach === 'public' && !addresses.every(({ address }) => isPublic(ipaddr, address, ours)))
      throw refusal(destination, 'its address is not public');
    return { httpAgent, upstreamProxyUrl, dnsLookup: upstreamProxyUrl ? undefined : to(addresses) };
  }

  const proxy = new Proxy({ prepareRequestFunction: route });
  const server = (proxy.server as Server).removeAllListeners('request');
  return serveInTurn(
    server.on('close', () => httpAgent.destroy()),
    (request, response) => {
      const url = URL.parse(request.url ?? '');
      const own = url && ownServerAt(destinationOfUrl(url));
      if (own) own.emit('request', request, response);
      else void proxy.onRequest(request, response);
    },
  );
}

/**
 * Spells the request's target as it was understood here, so that the next proxy can't read another
 * host into it. Tells whether the request can be passed on with one meaning.
 */
function normalize(request: IncomingMessage, destination: Destination): boolean {
  const { method = '', url = '', headers } = request;
  // proxy-chain would end this process over a name or password that is not UTF-8.
  request.url =
    method === 'CONNECT'
      ? nameOf(destination)
      : Object.assign(new URL(url), { username: '', password: '' }).href;
  // Node would send such a body with no length, and it could be taken for another request.
  const isUnframed =
    headers['transfer-encoding'] && /^(GET|HEAD|DELETE|OPTIONS|TRACE)$/.test(method);
  return !isUnframed && HOST_PATTERN.test(nameOf(destination));
}

async function loadLibraries(): Promise<[typeof ProxyChain, typeof Addresses]> {
  const needed = ["The sandbox's network", 'proxy-chain@3 ipaddr.js@2'] as const;
  try {
    const { default: ipaddr } = await import('ipaddr.js');
    const proxyChain = await import('proxy-chain');
    // Express brings version 1, which lacks several reserved ranges.
    if ('isValidCIDR' in ipaddr) return [proxyChain, ipaddr];
  } catch (error) {
    throw peerError(...needed, error);
  }
  throw wrongPeerVersion(...needed);
}

/** A look-up that gives the addresses that were checked, whatever the name resolves to by now. */
function to(addresses: LookupAddress[]): typeof Lookup {
  const [first] = addresses;
  return ((_: string, { all }: { all?: boolean }, answer: (...result: unknown[]) => void) =>
    process.nextTick(answer, null, all ? addresses : first?.address, first?.family)) as never;
}

function ownAddresses(): string[] {
  return Object.values(networkInterfaces()).flatMap((all = []) => all.map((it) => it.address));
}
