import type * as acp from '@agentclientprotocol/sdk';
import { signal } from '@preact/signals';
import {
  type AcpConnectionError,
  type AgentSnapshot,
  type BrowserAgent,
  connect,
} from 'nestjs-acp/browser';
import { FILES, type FilesCapability, RECONNECT, USER_TAG } from '#portable';
import { Belongings } from './belongings.js';
import { describe } from './errors.js';
import { pageAddress, type Refusal, whyRefused } from './refusal.js';
import { userStorage } from './remembered.js';
import { Service } from './service.js';
import { WireLog } from './wire-log.js';

/** The package's, which the build fills in. */
declare const VERSION: string;

/** The agent under one token, and why it can't be reached. */
export class Link {
  readonly log = new WireLog();
  readonly state = signal<AgentSnapshot | undefined>(undefined);
  readonly problem = signal<Refusal | undefined>(undefined);
  private client: BrowserAgent | undefined;
  private current: AbortController | undefined;
  private token = '';
  /** Set while only the user can say that another attempt is worth making. */
  private release: ((retries: true) => void) | undefined;
  private readonly owned = signal(new Belongings(sessionStorage));

  constructor(private readonly onConnect: () => void) {}

  /** The server's name for the user. It is empty if there is none, or only a guard knows who it is. */
  get userTag(): string {
    return this.owned.value.tag;
  }

  get belongings(): Belongings {
    return this.owned.value;
  }

  /** The agent, while it is connected. */
  get agent(): BrowserAgent | undefined {
    return this.state.value?.status === 'connected' ? this.client : undefined;
  }

  /** The latest answer to `initialize`. It outlasts its connection. */
  get greeting(): acp.InitializeResponse | undefined {
    return this.state.value?.info;
  }

  get capabilities(): acp.AgentCapabilities {
    return this.greeting?.agentCapabilities ?? {};
  }

  /** Such an agent also keeps each user's sessions from the others. */
  get hasStore(): boolean {
    return Boolean(this.capabilities._meta?.[RECONNECT.capability]);
  }

  /** There if the agent works in folders on the server, and not in this page's scratch files. */
  get hosting(): FilesCapability | undefined {
    return this.capabilities._meta?.[FILES.capability] as FilesCapability | undefined;
  }

  get service(): Service | undefined {
    return Service.of(this.greeting, this.token);
  }

  get canRestore(): boolean {
    return Boolean(this.capabilities.loadSession || this.offers('resume'));
  }

  get canSteer(): boolean {
    return Object(this.greeting?._meta?.steering).supported === true;
  }

  offers(feature: 'list' | 'delete' | 'resume' | 'title'): boolean {
    return Boolean(Object(this.capabilities.sessionCapabilities)[feature]);
  }

  /** Ends the connection, if there is one, and starts over. */
  connect(token: string): void {
    this.current?.abort();
    const { signal } = (this.current = new AbortController());
    this.token = token;
    this.client = this.release = this.state.value = this.problem.value = undefined;
    connect({
      url: pageAddress(),
      token,
      signal,
      storage: userStorage,
      retry: (error) => this.explain(error, signal),
      clientInfo: { name: 'nestjs-acp-console', title: 'ACP console', version: VERSION },
      capabilities: { fs: { readTextFile: true, writeTextFile: true } },
      onRequest: {
        'fs/read_text_file': (params: acp.ReadTextFileRequest) => ({
          content: this.belongings.files.read(params),
        }),
        'fs/write_text_file': ({ path, content }: acp.WriteTextFileRequest) =>
          this.belongings.files.write(path, content),
      },
      onMessage: (direction, text, message) => {
        const method = this.log.record(direction, text, message);
        const { result } = message as { result?: { _meta?: Record<string, string> } };
        if (result && (method === 'initialize' || method === 'authenticate'))
          this.setUser(result._meta?.[USER_TAG]);
      },
    }).then(
      (agent) => this.follow(agent, signal),
      (error: unknown) => {
        if (!signal.aborted) this.problem.value = { reason: 'forbidden', message: describe(error) };
      },
    );
  }

  tryAgain(): void {
    if (!this.client) return this.connect(this.token);
    this.release?.(true);
    this.client.retryNow();
  }

  reloadBelongings(): void {
    this.owned.value = new Belongings(this.belongings.storage, this.userTag);
  }

  private setUser(tag = ''): void {
    // A token that names nobody may be anybody's, so its things last only as long as it does.
    const storage = this.token && !tag ? sessionStorage : localStorage;
    if (tag !== this.userTag || storage !== this.belongings.storage)
      this.owned.value = new Belongings(storage, tag);
  }

  private follow(agent: BrowserAgent, replaced: AbortSignal): void {
    const update = (): void => {
      if (replaced.aborted) return;
      const wasConnected = Boolean(this.agent);
      this.client = agent;
      this.state.value = agent.getSnapshot();
      if (wasConnected || !this.agent) return;
      this.problem.value = undefined;
      this.onConnect();
    };
    agent.subscribe(update);
    update();
  }

  private async explain(error: AcpConnectionError, replaced: AbortSignal): Promise<boolean> {
    let problem: Refusal = { reason: 'unreachable', message: error.message };
    if (error.cause) {
      const message = `The agent refused to initialize: ${describe(error.cause)}`;
      problem = { reason: 'forbidden', message };
    } else if (error.closeCode === undefined) problem = await whyRefused(this.token);
    if (replaced.aborted) return false;
    this.problem.value = problem;
    return problem.reason === 'unreachable' || new Promise((resolve) => (this.release = resolve));
  }
}
