import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { startService } from '../apps/support.js';
import { gate } from '../support/app.js';
import { scratchFolder } from '../support/process.js';
import { skipSandbox } from './bubblewrap.js';
import { listen } from './listen.js';
import { hostShell, serving, sessionOf, SHELL_AGENT } from './support.js';

const CURL = 'curl -sS --max-time 20';
const directly = (url) => `${CURL} --noproxy '*' ${url}`;
/** The sandbox's own `NO_PROXY` has loopback, where the tests' listeners are. */
const proxied = (url) => `${CURL} --noproxy '' ${url}`;
const tunnelled = (url) => `${CURL} --noproxy '' --proxytunnel ${url}`;

/** A company's proxy, which takes a password and passes every tunnel to one of the tests' ports. */
async function companyProxy(port) {
  const proxy = await listen((_, response) => response.end('by the company'));
  proxy.server.on('connect', (request, socket) => {
    proxy.requests.push(request);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket
      .on('error', () => {})
      .pipe(connect(port, '127.0.0.1').on('error', () => {}))
      .pipe(socket);
  });
  const seen = () =>
    proxy.requests.map(
      ({ method, url, headers }) =>
        `${method} ${url} ${atob(headers['proxy-authorization'].slice(6))}`,
    );
  return { seen, url: proxy.url.replace('//', '//corp:PASSWORD@') };
}

describe.skipIf(skipSandbox)("the sandbox's network", () => {
  it("reaches the host's loopback neither directly nor through the proxy, under any name", async () => {
    const { url, port, requests } = await listen();
    const app = await hostShell();
    const { run } = await app.as('alice');
    expect(await run(directly(url))).toContain('Failed to connect');
    for (const name of ['127.0.0.1', 'localhost', '[::ffff:7f00:1]']) {
      expect(await run(proxied(`http://${name}:${port}`))).toContain(
        `may not reach ${name}:${port}: its address is not public. An operator can allow it with --sandbox-allow ${name}:${port}`,
      );
      expect(await run(tunnelled(`http://${name}:${port}`))).toContain('403');
    }
    // curl would spell these in the usual way.
    for (const name of ['2130706433', '0x7f.1', '127.1'])
      expect(
        await run(`${directly('$HTTPS_PROXY')} -X CONNECT --request-target ${name}:${port}`),
      ).toContain('is not public');
    expect(requests).toEqual([]);
    expect(app.logs.filter((line) => line.includes('localhost'))).toEqual([
      expect.stringContaining(`alice: The sandbox may not reach localhost:${port}`),
    ]);
  });

  it("reaches the names that are allowed, and still the agent's own servers", async () => {
    const [allowed, other] = [await listen(), await listen()];
    const app = await hostShell({
      sandbox: { network: { allow: [` localhost:${allowed.port}`] } },
    });
    const { run } = await app.as('alice');
    const named = `http://localhost:${allowed.port}`;
    expect(await run(`${proxied(named)}; ${tunnelled(named)}`)).toBe('reachedreached');
    for (const url of [allowed.url, `http://localhost:${other.port}`])
      expect(await run(proxied(url))).toContain('it is not among the allowed hosts');
    const own = `http.createServer((_, r) => r.end("own")).listen(${other.port}, "127.0.0.1", () => child_process.exec("curl -s ${other.url}", (_, said) => process.exit(console.log(said))))`;
    expect(await run(`${process.execPath} -e '${own}'`)).toBe('own');
    expect([allowed.requests.length, other.requests.length]).toEqual([2, 0]);
  });

  it('passes on a request with one meaning, and one at a time', async () => {
    let [open, most] = [0, 0];
    const { url, port, requests } = await listen((_, response) => {
      most = Math.max(most, ++open);
      setTimeout(() => (open--, response.end('reached')), 10);
    });
    const sandbox = { network: { allow: [`127.0.0.1:${port}`] } };
    const { run } = await (await hostShell({ sandbox })).as('alice');
    const send = (text) =>
      run(
        `bash -c 'exec 3<>/dev/tcp/127.0.0.1/\${HTTP_PROXY##*:}; printf %b "$0" >&3; cat <&3' '${text}'`,
      );
    const get = (target, header = 'a: b') =>
      `GET ${target} HTTP/1.1\\r\\nhost: a\\r\\n${header}\\r\\n\\r\\n`;
    const said = await send(
      get(url).repeat(3) + get(url.replace('//', '//%ff:%zz@'), 'connection: close'),
    );
    expect([said.match(/reached/g).length, most]).toEqual([4, 1]);
    expect(await send(`${get(url, 'transfer-encoding: chunked')}0\\r\\n\\r\\n`)).toContain(
      '400 Bad',
    );
    expect(requests).toHaveLength(4);
  });

  it("is the host's with 'host'", async () => {
    const { url } = await listen();
    const { run } = await (await hostShell({ sandbox: { network: 'host' } })).as('alice');
    expect(await run(directly(url))).toBe('reached');
  });

  it("leaves through the company's proxy, whose password stays outside", async () => {
    const { url, port } = await listen();
    const company = await companyProxy(port);
    const { run } = await (
      await hostShell({
        env: { HTTP_PROXY: company.url, https_proxy: company.url, NO_PROXY: 'localhost' },
        keys: { OPENAI_API_KEY: { value: 'sk-real', upstream: url } },
        sandbox: { network: { allow: [`127.0.0.1:${port}`, `localhost:${port}`] } },
      })
    ).as('alice');
    expect(await run(proxied(url))).toBe('by the company');
    expect(await run(tunnelled(url))).toBe('reached');
    expect(await run(`${CURL} $OPENAI_BASE_URL --oauth2-bearer $OPENAI_API_KEY`)).toBe('reached');
    expect(await run(proxied(`http://localhost:${port}`))).toBe('reached');
    const tunnel = `CONNECT 127.0.0.1:${port} corp:PASSWORD`;
    expect(company.seen()).toEqual([`GET ${url}/ corp:PASSWORD`, tunnel, tunnel]);
    expect(await run("grep -as 'PASSWOR[D]' /proc/*/environ /proc/*/cmdline")).toBe('');
  });
});

describe.skipIf(skipSandbox)('a key', () => {
  const call = (path, flags = '') =>
    `${CURL} ${flags} "$OPENAI_BASE_URL${path}" --oauth2-bearer $OPENAI_API_KEY`;

  async function start(answer, options = {}) {
    const upstream = await listen(answer);
    const keys = ({ id }) => ({
      OPENAI_API_KEY: { value: `SECRET-${id}`, upstream: `${upstream.url}/v1/` },
    });
    const app = await hostShell({ keys, sandbox: { network: false }, ...options });
    const seen = () =>
      upstream.requests.map(({ url, headers }) => `${url} ${headers.authorization}`);
    return { ...app, upstream, seen, alice: await app.as('alice') };
  }

  it('is put in on the way, and the answer is passed on as it comes', async () => {
    const rest = gate();
    const { alice, seen } = await start((request, response) => {
      request.pipe(response, { end: false });
      void rest.then(() => response.end(' second'));
    });
    const answer = alice.run(call('/responses?a=1', '--no-buffer --data first'));
    await expect.poll(() => alice.peer.text()).toBe('first');
    rest.open();
    expect(await answer).toBe('first second');
    // Some clients take no notice of NO_PROXY.
    for (const flags of ["--noproxy ''", "--noproxy '' --proxytunnel"])
      expect(await alice.run(call('/models', flags))).toBe('second');
    expect(seen()).toEqual(
      ['/v1/responses?a=1', '/v1/models', '/v1/models'].map(
        (path) => `${path} Bearer SECRET-alice`,
      ),
    );
    const [url, config] = (await alice.run('printenv OPENAI_BASE_URL CODEX_CONFIG')).split('\n');
    expect(JSON.parse(config)).toEqual({ openai_base_url: url });
  });

  it('is nowhere in the sandbox, even when the upstream repeats it', async () => {
    const { alice, upstream, workspace } = await start(({ headers }, response) =>
      response.writeHead(401, { 'x-seen': headers.authorization }).end(JSON.stringify(headers)),
    );
    const placeholder = await alice.run('echo $OPENAI_API_KEY');
    const said = await alice.run(
      call('/x', `-i -H "x-note: $OPENAI_API_KEY" -H 'Host: other.test'`),
    );
    expect(said).toContain(`x-seen: Bearer ${placeholder}`);
    expect(said).not.toContain('SECRET');
    expect(upstream.requests[0].headers).toMatchObject({
      'x-note': placeholder,
      host: `127.0.0.1:${upstream.port}`,
    });
    const everywhere = `/proc/*/environ /proc/*/cmdline /etc /tmp /dev/shm ${workspace}`;
    expect(await alice.run(`grep -ras 'SECRET-alic[e]' ${everywhere}`)).toBe('');
  });

  it.each([{}, { sandbox: { network: 'host' } }, { sandbox: false }])(
    'is given only for the placeholder of its own process, which lasts, with %j',
    async (options) => {
      const { alice, as, seen, hosted } = await start(undefined, options);
      const hers = await alice.run('echo $OPENAI_API_KEY');
      const bob = await as('bob');
      for (const placeholder of [hers, 'none'])
        expect(await bob.run(`OPENAI_API_KEY=${placeholder}; ${call('/x')}`)).toContain(
          '"code":401',
        );
      await hosted.stop('alice');
      expect(await alice.run(`OPENAI_API_KEY=${hers}; ${call('/x')}`)).toBe('reached');
      expect(seen()).toEqual(['/v1/x Bearer SECRET-alice']);
    },
  );

  it('goes to no other server or path, also after a redirect', async () => {
    const other = await listen();
    const allow = [`127.0.0.1:${other.port}`];
    const { alice, seen } = await start(
      ({ url }, response) => {
        const location = { '/v1/away': other.url, '/v1/old': '/v1/new' }[url];
        response.writeHead(location ? 307 : 200, location && { location }).end('here');
      },
      { sandbox: { network: { allow } } },
    );
    const follow = "--location-trusted --noproxy ''";
    expect(await alice.run(`${call('/old', follow)}; ${call('/away', follow)}`)).toBe(
      'herereached',
    );
    expect(other.requests.map(({ headers }) => headers.authorization)).toEqual([
      expect.stringContaining('placeholder-'),
    ]);
    for (const target of ['/../admin', '/%2e%2e/admin', '/..%2fadmin'])
      expect(await alice.run(call('', `--request-target ${target}`))).toContain('"code":403');
    await alice.run(call('', `--request-target ${other.url}/x`));
    expect(seen().map((line) => line.split(' ')[0])).toEqual([
      '/v1/old',
      '/v1/new',
      '/v1/away',
      '/v1/x',
    ]);
    expect(other.requests).toHaveLength(1);
  });

  it('goes over TLS only to a server whose certificate the service trusts', async () => {
    const request =
      'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
    const pem = String(execFileSync('openssl', request.split(' '), { stdio: 'pipe' }));
    const { url, port, requests } = await listen(undefined, pem);
    const keys = { OPENAI_API_KEY: { value: 'sk-real', upstream: url } };
    const untrusting = await (await hostShell({ keys })).as('alice');
    expect([await untrusting.run(call('/x')), requests]).toEqual([
      expect.stringContaining('"code":502'),
      [],
    ]);

    const trusted = join(scratchFolder(), 'ca.pem');
    writeFileSync(trusted, pem.slice(pem.indexOf('-----BEGIN CERTIFICATE')));
    const company = await companyProxy(port);
    for (const HTTPS_PROXY of ['', company.url]) {
      const service = await startService(
        'cli',
        serving(SHELL_AGENT, scratchFolder(), '--key', 'OPENAI_API_KEY'),
        {
          OPENAI_API_KEY: 'sk-real',
          OPENAI_BASE_URL: url,
          NODE_EXTRA_CA_CERTS: trusted,
          HTTPS_PROXY,
          https_proxy: '',
          NO_PROXY: '',
          no_proxy: '',
        },
      );
      expect(await (await sessionOf(service.open())).run(call('/x'))).toBe('reached');
    }
    expect(requests.map(({ headers }) => headers.authorization)).toEqual([
      'Bearer sk-real',
      'Bearer sk-real',
    ]);
    expect(company.seen()).toEqual([`CONNECT 127.0.0.1:${port} corp:PASSWORD`]);
  });

  it("ends the upstream's call with the agent's process, and says when the upstream is down", async () => {
    const { alice, upstream, hosted, logs } = await start((_, response) => response.write('…'));
    const turn = expect(alice.run(call('/x', '--no-buffer'))).rejects.toThrow('was stopped');
    await expect.poll(() => alice.peer.text()).toBe('…');
    await Promise.all([hosted.stop('alice'), turn]);
    await expect.poll(() => upstream.requests[0].socket.destroyed).toBe(true);
    upstream.server.close();
    expect(await alice.run(call('/x'))).toContain('"code":502');
    expect(logs.join()).toMatch(/alice: The upstream of OPENAI_API_KEY.*ECONNREFUSED/);
  });
});
