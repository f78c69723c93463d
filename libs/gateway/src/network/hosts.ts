/** Where a connection is to go. The name is in lower case, and has no brackets or closing dot. */
export interface Destination {
  host: string;
  port: number;
}

/** A name, an address, `*.suffix` or `*`, with or without a port. */
export const HOST_PATTERN = /^(\*|(?:\*\.)?[\w-]+(?:\.[\w-]+)*\.?|\[[\da-f:.]+\])(?::(\d{1,5}))?$/i;

export function destinationOf(hostname: string, port: number): Destination {
  return { host: hostname.toLowerCase().replace(/^\[|[\].]$/g, ''), port };
}

export function destinationOfUrl({ hostname, port, protocol }: URL): Destination {
  return destinationOf(hostname, Number(port || (protocol === 'https:' ? 443 : 80)));
}

export function nameOf({ host, port }: Destination): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

export function matches(pattern: string, { host, port }: Destination): boolean {
  const [, name, only = port] = HOST_PATTERN.exec(pattern) ?? [];
  if (name === undefined) return false;
  const wanted = destinationOf(name, Number(only));
  if (wanted.port !== port) return false;
  return name.startsWith('*') ? host.endsWith(wanted.host.slice(1)) : host === wanted.host;
}

/** Which of a destination's addresses `allow` opens: any if it names the host, and the public ones for `*`. */
export function reachOf(
  allow: readonly string[],
  destination: Destination,
): 'any' | 'public' | 'none' {
  const fitting = allow.filter((pattern) => matches(pattern, destination));
  if (fitting.length === 0) return 'none';
  return fitting.every((pattern) => /^\*(:|$)/.test(pattern)) ? 'public' : 'any';
}
