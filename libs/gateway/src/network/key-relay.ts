import * as http from 'node:http';
import * as https from 'node:https';
import { pipeline } from 'node:stream';
import { noop, peerError } from '#portable';
import { companyProxyFor } from './company-proxy.js';
import { destinationOfUrl } from './hosts.js';
import type { Key } from './keys.js';
import { serveInTurn } from './serve-in-turn.js';
import { withoutSecret } from './without-secret.js';

/** Only these get the key, since a server may repeat or store any other header. */
const CREDENTIAL = /^authorization$|(api|subscription)-?key$|token$/;
const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|upgrade|host|expect)$/;
/** A shorter key may be a word, such as `ollama`, which has to stay in what the model says. */
const SHORTEST_UNMISTAKABLE = 12;

/** A server that stands for one key's upstream, and puts the key in place of one process's placeholder. */
export class KeyRelay {
  /** It doesn't listen yet. */
  readonly server = serveInTurn(http.createServer(), (request, response) =>
    this.relay(request, response),
  );
  /** The upstream, with no closing slash. */
  private readonly base: string;

  private constructor(
    readonly key: Key,
    readonly placeholder: string,
    private readonly agent: http.Agent,
    private readonly warn: (message: string) => void,
  ) {
    this.base = key.upstream.href.replace(/\/+$/, '');
    this.server.on('close', () => agent.destroy());
  }

  /** `env` has the variables that name the company's own proxy. */
  static async create(
    key: Key,
    placeholder: string,
    env: NodeJS.ProcessEnv,
    warn: (message: string) => void,
  ): Promise<KeyRelay> {
    const scheme = key.upstream.protocol === 'https:' ? 'https' : 'http';
    const proxy = companyProxyFor(env, scheme, destinationOfUrl(key.upstream));
    if (!proxy) {
      const { Agent } = scheme === 'https' ? https : http;
      return new KeyRelay(key, placeholder, new Agent({ keepAlive: true, timeout: 5000 }), warn);
    }
    try {
      const { HttpsProxyAgent } = await import('https-proxy-agent');
      return new KeyRelay(key, placeholder, new HttpsProxyAgent(proxy), warn);
    } catch (error) {
      throw peerError('A key that goes through an outgoing proxy', 'https-proxy-agent', error);
    }
  }

  private relay(request: http.IncomingMessage, response: http.ServerResponse): void {
    const { name } = this.key;
    // Codex tries a WebSocket first, and falls back at once on this status.
    if (request.headers.upgrade === 'websocket') return refuse(response, 426, 'Use plain HTTP.');
    const url = this.upstreamUrl(request.url ?? '');
    if (!url) return refuse(response, 403, `${name} is only for ${this.base}.`);
    const headers = this.withKey(request.headers);
    if (!headers) return refuse(response, 401, `Send this process's ${name} in a header.`);

    const { method } = request;
    const { request: send } = url.protocol === 'https:' ? https : http;
    const outgoing = send(url, { method, headers, agent: this.agent }, (answer) =>
      this.passBack(answer, response, `http://${request.headers.host}`),
    );
    outgoing.on('error', ({ message }) => {
      if (response.headersSent || response.destroyed) return void response.destroy();
      this.warn(`The upstream of ${name}, ${this.base}, can't be reached: ${message}`);
      refuse(response, 502, `${this.base} can't be reached.`);
    });
    response.on('close', () => outgoing.destroy());
    request.pipe(outgoing);
  }

  /** Nothing for a path that would lead out of the upstream's own. */
  private upstreamUrl(target: string): URL | undefined {
    const url = URL.parse(this.base + target.replace(/^http:\/\/[^/]+/, ''));
    const isBelow = url && this.isBelowBase(url.href);
    return isBelow && !/(\.|%2e){2}(%2f|%5c|;)/i.test(url.pathname) ? url : undefined;
  }

  private isBelowBase(href: string): boolean {
    return href.startsWith(`${this.base}/`);
  }

  /** Nothing unless the request has the placeholder. */
  private withKey(given: http.IncomingHttpHeaders): http.OutgoingHttpHeaders | undefined {
    const { placeholder, key } = this;
    const headers = Object.entries(given).filter(([name]) => !HOP_BY_HOP.test(name));
    const signed = headers
      .filter(([name]) => CREDENTIAL.test(name))
      .filter(([, value]) => String(value).replace(/^(bearer|token) +/i, '') === placeholder)
      .map(([name, value]) => [name, String(value).replace(placeholder, () => key.value)]);
    if (signed.length === 0) return undefined;
    return Object.fromEntries([...headers, ...signed, ['accept-encoding', 'identity']]) as never;
  }

  /** A redirect is the agent's to follow, with its placeholder. One within the upstream comes back here. */
  private passBack(answer: http.IncomingMessage, response: http.ServerResponse, own: string): void {
    const { placeholder, key, base } = this;
    const { statusCode = 502, headersDistinct, headers } = answer;
    if (!/^(identity)?$/i.test(headers['content-encoding'] ?? '')) {
      const message = `${base} sent a compressed answer, in which ${key.name} can't be masked.`;
      this.warn(message);
      return refuse(response, 502, message);
    }
    const isMasked = statusCode >= 300 || key.value.length >= SHORTEST_UNMISTAKABLE;
    const secrets = isMasked ? spellingsOf(key.value) : [];
    const mask = (text: string): string =>
      secrets.reduce((masked, secret) => masked.replaceAll(secret, placeholder), text);
    for (const [name, values = []] of Object.entries(headersDistinct)) {
      if (HOP_BY_HOP.test(name) || /^(content-length|transfer-encoding)$/.test(name)) continue;
      response.setHeader(name, values.map(mask));
    }
    const location = URL.parse(mask(headers.location ?? ''), base);
    if (location && /^(\/|https?:)/i.test(headers.location ?? '')) {
      const { href } = location;
      response.setHeader('location', this.isBelowBase(href) ? own + href.slice(base.length) : href);
    }
    response.writeHead(statusCode < 100 ? 502 : statusCode).flushHeaders();
    const filters = secrets.map((secret) => withoutSecret(secret, placeholder));
    pipeline([answer, ...filters, response], noop);
  }
}

/** A key as it is, and as a server quotes it in a URL or in JSON. */
function spellingsOf(key: string): string[] {
  const inJson = JSON.stringify(key).slice(1, -1);
  return [...new Set([key, encodeURIComponent(key), inJson, inJson.replaceAll('/', '\\/')])];
}

/** In the form in which the model providers' clients look for a reason. */
function refuse(response: http.ServerResponse, status: number, message: string): void {
  response.writeHead(status, { 'content-type': 'application/json' });
  response.end(JSON.stringify({ error: { code: status, message } }));
}
