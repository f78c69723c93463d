import { unescape } from 'node:querystring';
import { RequestMethod } from '@nestjs/common';
import type { ApplicationConfig } from '@nestjs/core';

/** A URL's path, cut behind the global prefix if it is under that. */
interface Place {
  prefix: string;
  route: string;
}

/** The paths at which agents are served, under the global prefix unless excluded from it. */
export class AgentPaths {
  /** Each path, with the prefix's parameters as `:name` and any other colon doubled, and its agent. */
  readonly patterns = new Map<string, string>();
  private readonly agents = new Map<string, string>();
  private readonly base: string;
  private readonly prefix: RegExp;

  constructor(
    path: string,
    names: readonly string[],
    defaultName: string | undefined,
    private readonly config: ApplicationConfig,
  ) {
    const prefix = prefixOf(config);
    this.prefix = matcherOf(prefix);
    this.base = join(path);
    if (defaultName !== undefined) this.agents.set(this.base, defaultName);
    for (const name of names) this.agents.set(join(path, name), name);
    for (const [route, name] of this.agents) {
      const literal = route.replaceAll(':', '::');
      this.patterns.set(isExcluded(config, route) ? literal : join(prefix, literal), name);
    }
  }

  /** The name of the agent at a URL that is spelled as `canonical()` gives it. */
  agentAt(url: string): string | undefined {
    const place = this.find(url, (route) => this.agents.has(route));
    return place && spell(place, url) === url ? this.agents.get(place.route) : undefined;
  }

  /**
   * The one spelling of an agent's URL. Middleware is matched against the raw text, so another
   * spelling, such as `/%61cp`, would get past it.
   */
  canonical(url: string): string | undefined {
    const place = this.find(url, (route) => this.agents.has(route));
    return place && spell(place, url);
  }

  /** Whether the URL is ours to answer, if only with a 404. */
  covers(url: string): boolean {
    const isOurs = (route: string): boolean =>
      this.agents.has(route) || `${route}/`.startsWith(`${this.base}/`);
    return this.find(url, isOurs) !== undefined;
  }

  private find(url: string, isWanted: (route: string) => boolean): Place | undefined {
    const path = url.split('?', 1)[0]!;
    const routeOf = (text: string): string => unescape(text).replace(/\/$/, '') || '/';
    const bare = routeOf(path);
    if (isWanted(bare) && isExcluded(this.config, bare)) return { prefix: '', route: bare };
    const prefix = this.prefix.exec(path)?.[0];
    if (prefix === undefined) return undefined;
    const route = routeOf(path.slice(prefix.length));
    return isWanted(route) && !isExcluded(this.config, route) ? { prefix, route } : undefined;
  }
}

/** Where a path of the application's choice ends up. */
export interface MountPoint {
  /** As in `AgentPaths.patterns`. */
  pattern: string;
  /** Matches the start of a URL at or below it. */
  matcher: RegExp;
  /** Its one URL path, with no closing slash, unless the global prefix has parameters. */
  fixed: string | undefined;
}

export function mountPoint(path: string, config: ApplicationConfig): MountPoint {
  const route = join(path);
  const prefix = isExcluded(config, route) ? '' : prefixOf(config);
  const spelled = spell({ prefix: '', route }, '').replace(/\/$/, '');
  return {
    pattern: join(prefix, route.replaceAll(':', '::')),
    matcher: matcherOf(prefix, spelled),
    fixed: prefix.includes(':') ? undefined : prefix + spelled,
  };
}

/**
 * Where `path` is excluded from the global prefix, excludes `path/<name>` too. Nest has to know
 * that before it mounts middleware, or the application's would miss those paths.
 */
export function excludeNamedPaths(path: string, config: ApplicationConfig): void {
  if (!isExcluded(config, join(path))) return;
  const pattern = join(path, '*agent');
  if (isExcluded(config, pattern)) return;
  config.getGlobalPrefixOptions().exclude!.push({
    path: pattern,
    // Nest tests the text of a middleware's route too, such as `acp{/*agent}`.
    pathRegex: new RegExp(`^${escapeRegExp(join(path))}\\{?/.`),
    requestMethod: RequestMethod.ALL,
  });
}

function prefixOf(config: ApplicationConfig): string {
  return join(config.getGlobalPrefix()).replace(/^\/$/, '');
}

function matcherOf(prefix: string, path = ''): RegExp {
  const start = escapeRegExp(prefix).replaceAll(/:\w+/g, '[^/]+');
  return new RegExp(`^${start}${escapeRegExp(path)}(?=/|$)`);
}

function isExcluded(config: ApplicationConfig, route: string): boolean {
  // With the slash, as Nest tests the root of a controller: `acp/{*rest}` excludes `acp` too.
  const { exclude = [] } = config.getGlobalPrefixOptions();
  return exclude.some(({ pathRegex }) => pathRegex.test(route) || pathRegex.test(`${route}/`));
}

function spell({ prefix, route }: Place, url: string): string {
  const path =
    prefix && route === '/' ? '' : encodeURI(route).replaceAll(/[?#]/g, encodeURIComponent);
  return prefix + path + url.replace(/^[^?]*/, '');
}

function join(...parts: string[]): string {
  return `/${parts
    .flatMap((part) => part.split('/'))
    .filter(Boolean)
    .join('/')}`;
}

function escapeRegExp(text: string): string {
  return text.replaceAll(/[$()*+.?[\\\]^{|}]/g, '\\$&');
}
