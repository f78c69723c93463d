import { isLoopback, isWildcard } from '../transport/trust.js';

const ADDRESS = /^(?:(https?|grpcs?):\/\/|dns:\/\/\/)?([\w.-]+|\[[\da-f:.]+\])(:\d+)?\/?$/i;

/**
 * Cards write a gRPC address as a URL or as `host:port`. The latter doesn't say whether it has TLS,
 * so it does unless it is on this machine or the card itself came without.
 */
export function locate(address: string, cardUrl: URL | undefined): URL {
  const [, scheme, named, port = ''] = ADDRESS.exec(address.trim()) ?? [];
  if (!named) throw new Error('it is not a host and a port.');
  // The address that the server listens on stands for the machine that the card came from.
  const isOwn = isWildcard(named) || (isLoopback(named) && !isLoopback(cardUrl?.hostname ?? named));
  const host = isOwn && cardUrl ? cardUrl.hostname : named;
  const isPlain = /^(https?|grpcs)$/i.test(scheme ?? '')
    ? scheme?.toLowerCase() === 'http'
    : isLoopback(host) || cardUrl?.protocol === 'http:';
  return new URL(`${isPlain ? 'http' : 'https'}://${host}${port}`);
}
