const ADDRESS = /^(?:(https?|grpcs?):\/\/|dns:\/\/\/)?([\w.-]+|\[[\da-f:.]+\])(:\d+)?\/?$/i;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/i;

/**
 * Cards write a gRPC address as a URL or as `host:port`. The latter doesn't say whether it has TLS,
 * so it does unless it is on this machine or the card itself came without.
 */
export function locate(address: string, cardUrl: URL | undefined): URL {
  const [, scheme, host, port = ''] = ADDRESS.exec(address.trim()) ?? [];
  if (!host) throw new Error('it is not a host and a port.');
  const isPlain = /^(https?|grpcs)$/i.test(scheme ?? '')
    ? scheme?.toLowerCase() === 'http'
    : LOOPBACK.test(host) || cardUrl?.protocol === 'http:';
  return new URL(`${isPlain ? 'http' : 'https'}://${host}${port}`);
}
