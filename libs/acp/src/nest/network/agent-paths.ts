import { unescape } from 'node:querystring';
import type { ApplicationConfig } from '@nestjs/core';

/** The paths at which agents are served, under the global prefix unless excluded from it. */
export class AgentPaths {
  private readonly agents = new Map<string, string>();
  private readonly base: string;

  constructor(
    path: string,
    names: readonly string[],
    defaultName: string | undefined,
    config: ApplicationConfig,
  ) {
    const full = (route: string): string => {
      const isExcluded = config
        .getGlobalPrefixOptions()
        .exclude?.some(({ pathRegex }) => pathRegex.test(route));
      return isExcluded ? route : join(config.getGlobalPrefix(), route);
    };
    this.base = full(join(path));
    if (defaultName !== undefined) this.agents.set(this.base, defaultName);
    for (const name of names) {
      this.agents.set(full(join(path, name)), name);
      this.agents.set(join(this.base, name), name);
    }
  }

  get all(): string[] {
    return [...this.agents.keys()];
  }

  /** The name of the agent at a request's URL. */
  agentAt(url: string): string | undefined {
    return this.agents.get(pathOf(url));
  }

  /** Whether the URL is ours to answer, if only with a 404. */
  covers(url: string): boolean {
    const path = pathOf(url);
    return this.agents.has(path) || path === this.base || path.startsWith(`${this.base}/`);
  }
}

function join(...parts: string[]): string {
  return `/${parts
    .flatMap((part) => part.split('/'))
    .filter(Boolean)
    .join('/')}`;
}

function pathOf(url: string): string {
  return unescape(withoutTrailingSlash(url).split('?', 1)[0]!);
}

export function withoutTrailingSlash(url: string): string {
  return url.replace(/^([^?]+)\/(?=\?|$)/, '$1');
}
