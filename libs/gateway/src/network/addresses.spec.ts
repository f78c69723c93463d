import ipaddr from 'ipaddr.js';
import { expect, it } from 'vitest';
import { isPublic } from './addresses.js';

const publicOf = (list, own = []) => list.split(/\s+/).filter((it) => isPublic(ipaddr, it, own));

it('takes no loopback, private, link-local or reserved address for public, in any spelling', () => {
  const closed = `0.0.0.0 0.1.2.3 127.0.0.1 127.255.0.9 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1
    169.254.169.254 100.64.0.1 100.100.100.200 192.0.0.192 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
    168.63.129.16 :: ::1 fe80::1 fe80::1%eth0 fec0::1 fc00::1 fd00:ec2::254 ff02::1 ::ffff:127.0.0.1
    ::ffff:a9fe:a9fe ::7f00:1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1`;
  expect(publicOf(closed)).toEqual([]);
});

it("takes the internet's addresses, but not this host's own among them", () => {
  const open = '11.0.0.1 172.32.0.1 100.128.0.1 2a00::1 ::ffff:11.0.0.1 64:ff9b::b00:1';
  expect(publicOf(open)).toEqual(open.split(' '));
  expect(publicOf(open, ['11.0.0.1', '2a00:0::1'])).toEqual(['172.32.0.1', '100.128.0.1']);
});
