import type ipaddr from 'ipaddr.js';

/** Azure serves each machine's own configuration from this public address. */
const AZURE_HOST = '168.63.129.16';

/**
 * Whether an IP address belongs to somebody on the internet. This host's `own` addresses don't
 * count, since a connection to one passes no firewall.
 */
export function isPublic(library: typeof ipaddr, text: string, own: readonly string[]): boolean {
  let address = library.process(text);
  // A NAT64 router passes these on to the IPv4 address at their end.
  if (address.kind() === 'ipv6' && address.match(library.parseCIDR('64:ff9b::/96')))
    address = library.fromByteArray(address.toByteArray().slice(-4));
  if (address.kind() === 'ipv6' && !address.match(library.parseCIDR('2000::/3'))) return false;
  const isSame = (other: string): boolean => String(library.process(other)) === String(address);
  return address.range() === 'unicast' && ![AZURE_HOST, ...own].some(isSame);
}
