interface Host {
  hostname: string;
  port: string | undefined;
  /** Listed with `http://`, so it may be reached without TLS. */
  plain: boolean;
}

/** Decides which hosts may get the user's credentials. */
export class Trust {
  private readonly hosts: Host[];

  constructor(trustedHosts: readonly string[] = []) {
    this.hosts = trustedHosts.map(parseHost);
  }

  /**
   * @param home The URL that the user gave.
   * @param anyPort Whether another port of that host counts too, as it must for gRPC.
   */
  allows(url: URL, home: URL, anyPort = false): boolean {
    const isDowngrade = home.protocol === 'https:' && url.protocol !== 'https:';
    const isHome = url.hostname === home.hostname && (anyPort || url.port === home.port);
    return (isHome && !isDowngrade) || this.lists(url, home);
  }

  /** Whether `trustedHosts` has the URL's host. */
  lists(url: URL, home: URL): boolean {
    const isDowngrade = home.protocol === 'https:' && url.protocol !== 'https:';
    return this.hosts.some(
      ({ hostname, port = portOf(url), plain }) =>
        hostname === url.hostname && port === portOf(url) && (plain || !isDowngrade),
    );
  }
}

export function distrust(url: URL): string {
  return `Credentials don't go to ${url.origin} unless \`trustedHosts\` lists '${url.origin}'.`;
}

export function isLoopback(hostname: string): boolean {
  return /^(localhost|127(\.\d+){3}|\[::1\])$/i.test(hostname);
}

/** An address to listen on, which nobody can dial. */
export function isWildcard(hostname: string): boolean {
  return hostname === '0.0.0.0' || hostname === '[::]';
}

export function portOf(url: URL): string {
  return url.port || (url.protocol === 'https:' ? '443' : '80');
}

function parseHost(given: string): Host {
  const entry = given.trim();
  const isOrigin = /^https?:\/\//i.test(entry);
  const text = isOrigin ? entry : `https://${entry}`;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || url.href !== `${url.origin}/` || entry.includes('*')) {
    throw new TypeError(`trustedHosts: "${given}" is not a host, host:port or origin.`);
  }
  const port = isOrigin || /:\d+$/.test(entry) ? portOf(url) : undefined;
  return { hostname: url.hostname, port, plain: url.protocol === 'http:' };
}
