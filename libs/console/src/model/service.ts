import type { InitializeResponse } from '@agentclientprotocol/sdk';
import { storageKey } from './remembered.js';

const SERVICE = 'nestjs-acp/service';

interface ServiceInfo {
  /** `null` where nobody has to sign in. */
  user: string | null;
  isAdmin: boolean;
  agents: { name: string; path: string; isCurrent: boolean }[];
}

/** One user's processes of one agent. */
export interface RunningUser {
  agent: string;
  user: string;
  sessions: string[];
  /** In bytes. */
  memory: number;
  isBusy: boolean;
}

/** What `nestjs-acp serve` offers beside the agent of this page. */
export class Service {
  private constructor(
    readonly info: ServiceInfo,
    private readonly token: string,
  ) {}

  static of(greeting: InitializeResponse | undefined, token: string): Service | undefined {
    const info = greeting?._meta?.[SERVICE] as ServiceInfo | undefined;
    return info && new Service(info, token);
  }

  /** Goes to another agent's page, which gets this one's token. */
  switchTo(path: string): void {
    const url = addressOf(path);
    sessionStorage.setItem(storageKey('token', url.pathname), this.token);
    location.assign(url);
  }

  async running(): Promise<RunningUser[]> {
    const response = await this.admin('GET');
    return ((await response.json()) as { processes: RunningUser[] }).processes;
  }

  /** Ends the user's processes of every agent. */
  async stop(user: string): Promise<void> {
    await this.admin('DELETE', { user });
  }

  private async admin(method: string, query?: Record<string, string>): Promise<Response> {
    const url = addressOf('/admin/processes');
    url.search = String(new URLSearchParams(query));
    const headers = { authorization: `Bearer ${this.token}` };
    const response = await fetch(url, { method, headers }).catch(() => {
      throw new Error('The server can’t be reached.');
    });
    if (!response.ok) throw new Error(`The server answered with status ${response.status}.`);
    return response;
  }
}

/** A path of the service, behind whatever prefix a proxy has put before this page's. */
function addressOf(path: string): URL {
  const url = new URL(location.origin);
  url.pathname = location.pathname.replace(/\/acp(?:\/[^/]*)?\/?$/, '') + path;
  return url;
}
