import { expect, it } from 'vitest';
import { companyProxyFor } from './company-proxy.js';

it("picks the scheme's variable, in either case", () => {
  const env = {
    HTTPS_PROXY: 'secure:1',
    http_proxy: 'http://plain:2',
    ALL_PROXY: 'socks5://all:3',
  };
  const to = { host: 'a.test', port: 443 };
  expect(companyProxyFor(env, 'https', to)).toBe('http://secure:1');
  expect(companyProxyFor(env, 'http', to)).toBe('http://plain:2');
  expect(companyProxyFor({ ...env, http_proxy: '' }, 'http', to)).toBe('socks5://all:3');
  expect(companyProxyFor({}, 'http', to)).toBeUndefined();
});

it('exempts what NO_PROXY names', () => {
  const exempt = (NO_PROXY, hosts) =>
    hosts.filter(
      (host) => !companyProxyFor({ HTTPS_PROXY: 'p:1', NO_PROXY }, 'https', { host, port: 443 }),
    );
  const named = ['corp.test', 'git.corp.test', 'a.b.test', '10.1.2.3', '::1', 'tls.test'];
  const others = ['notcorp.test', '11.0.0.1', 'ssh.test'];
  const list = 'corp.test, .b.test,10.0.0.0/8 ::1,tls.test:443,ssh.test:22,,no/range';
  expect(exempt(list, [...named, ...others])).toEqual(named);
  expect(exempt('*', others)).toEqual(others);
});
