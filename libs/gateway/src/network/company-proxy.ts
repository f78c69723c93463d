import { BlockList, isIP } from 'node:net';
import { attempt } from '#internal';
import { type Destination, matches } from './hosts.js';

/** The outgoing proxy that the usual variables name for a destination, unless `NO_PROXY` exempts it. */
export function companyProxyFor(
  env: NodeJS.ProcessEnv,
  scheme: 'http' | 'https',
  destination: Destination,
): string | undefined {
  const read = (name: string): string => (env[name] || env[name.toUpperCase()] || '').trim();
  const proxy = read(`${scheme}_proxy`) || read('all_proxy');
  const exempt = read('no_proxy').split(/[\s,]+/);
  if (!proxy || exempt.some((entry) => exempts(entry, destination))) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

/** As curl reads an entry: a name covers those below it, and a range covers its addresses. */
function exempts(entry: string, destination: Destination): boolean {
  const [network = '', bits] = entry.split('/');
  if (bits === undefined && isIP(network) !== 6) {
    const name = entry.replace(/^\*?\./, '');
    return matches(name, destination) || matches(`*.${name}`, destination);
  }
  const family = isIP(network) === 6 ? 'ipv6' : 'ipv4';
  const range = new BlockList();
  attempt(() => range.addSubnet(network, Number(bits ?? 128), family), undefined);
  return range.check(destination.host, family);
}
