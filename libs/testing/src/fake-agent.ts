import { Logger } from '@nestjs/common';
import {
  type Acp,
  AcpAgentBuilder,
  AcpClient,
  type AcpClientFactory,
  type AcpClientOptions,
  type AgentOptions,
  type PromptChunk,
  type PromptContext,
  type PromptOptions,
  type PromptResult,
  RequestError,
} from 'nestjs-acp';
import { from } from 'rxjs';
import {
  acpClients,
  AgentHost,
  ClientCore,
  ClientLifecycle,
  connected,
  type FunctionAgent,
  keepMaskedCauses,
  memoryStreams,
  type MessageStream,
  servingSettings,
  standInRequest,
} from '#internal';
import { ErrorCode, type MaybePromise, isRequestError } from '#portable';

/**
 * What a fake agent does with one prompt: says a text, streams a list of texts and updates (which
 * may end in a `{ stopReason }`), fails with an error, or runs a function with the whole turn.
 */
export type FakeReply =
  string | readonly PromptChunk[] | Error | ((turn: PromptContext) => MaybePromise<PromptResult>);

/** A prompt that a fake agent got. */
export interface FakePrompt {
  /** Its text blocks, one per line. */
  text: string;
  /** All its blocks. */
  content: readonly Acp.ContentBlock[];
  /** The session that it was sent in. */
  sessionId: string;
  /** That session's working directory. */
  cwd: string;
}

/** What a fake agent says about itself, as for `@AcpAgent()`, and how it takes a second prompt. */
export interface FakeAgentOptions extends AgentOptions, Pick<PromptOptions, 'whenBusy'> {
  /**
   * The versions of the protocol that it speaks, and that its clients offer unless they say otherwise.
   * @experimental Version 2 is in preview.
   */
  protocolVersions?: readonly (1 | 2)[];
}

/** What `overrideProvider(…).useFactory()` takes. */
export interface FakeProvider {
  factory: (...args: never[]) => unknown;
  inject: unknown[];
}

/** A scripted agent in memory, behind a real `AcpClient`. Each prompt gets the next reply. */
export class FakeAgent {
  /** The prompts so far, in order. */
  readonly prompts: FakePrompt[] = [];
  /** Takes handlers for the other methods, such as `onNewSession`, until a client first connects. */
  readonly builder: AcpAgentBuilder;
  readonly #replies: FakeReply[] = [];
  readonly #streams = new Set<MessageStream>();
  readonly #host: AgentHost;
  #started: Promise<void> | undefined;
  #fallback: FakeReply | undefined;

  /** A reply that is a function takes follow-ups with `turn.takeFollowUps()`. */
  constructor({ whenBusy, protocolVersions, ...options }: FakeAgentOptions = {}) {
    this.#host = new AgentHost(servingSettings({ protocolVersions }), new Logger(FakeAgent.name));
    keepMaskedCauses();
    const anyContent = { image: true, audio: true, embeddedContext: true };
    this.builder = new AcpAgentBuilder({ name: 'fake-agent', version: '0.0.0', ...options });
    this.builder.onPrompt((_request, turn) => this.#answer(turn), { ...anyContent, whenBusy });
  }

  /** Adds a reply for each of the next prompts. */
  reply(...replies: FakeReply[]): this {
    this.#replies.push(...replies);
    return this;
  }

  /** The reply once those of `reply()` are used up. Without it, such a prompt fails. */
  replyAlways(reply: FakeReply): this {
    this.#fallback = reply;
    return this;
  }

  /** Drops its connections, as an agent that dies does. A client's next use connects again. */
  crash(): void {
    for (const stream of this.#streams) stream.abort('the fake agent crashed');
  }

  /** A client of this agent, for `useValue` or a constructor. It connects on its first use. */
  createClient(options: Partial<AcpClientOptions> = {}): AcpClient {
    const transports = [{ agent: 'fake-agent' }];
    const { protocolVersions } = this.#host.settings;
    return new AcpClient(
      new ClientCore({ protocolVersions, ...options, transports }, () => this.#connect()),
    );
  }

  /**
   * Takes the place of a registered client's transports. Its other options, such as `onPermission`,
   * stay: `overrideProvider(getAcpClientToken('coder')).useFactory(agent.asClient())`.
   */
  asClient(): FakeProvider {
    return {
      inject: [ClientLifecycle, acpClients.optionsToken],
      factory: (lifecycle: ClientLifecycle, options: AcpClientOptions) =>
        this.#ownedBy(lifecycle, options, 'init'),
    };
  }

  /** The same for clients made at run time: `overrideProvider(AcpClientFactory).useFactory(…)`. */
  asClientFactory(): FakeProvider {
    return {
      inject: [ClientLifecycle],
      factory: (lifecycle: ClientLifecycle): Pick<AcpClientFactory, 'create'> => ({
        create: async (options) => {
          const client = this.#ownedBy(lifecycle, options, 'lazy');
          return options.lazy ? client : connected(client);
        },
      }),
    };
  }

  #ownedBy(
    lifecycle: ClientLifecycle,
    options: AcpClientOptions,
    time: 'init' | 'lazy',
  ): AcpClient {
    const client = this.createClient({ logger: new Logger(AcpClient.name), ...options });
    lifecycle.add(client, FakeAgent.name, time);
    return client;
  }

  async #connect(): Promise<MessageStream> {
    await (this.#started ??= this.#host.start([]));
    const build = (): FunctionAgent => this.builder.build() as FunctionAgent;
    // So that sessions outlive a crash.
    if (!build().handlers.has('session/resume')) this.builder.onResumeSession(() => undefined);
    const agent = build().define('fake-agent');
    const [ours, theirs] = memoryStreams(this.#host.settings.limits);
    this.#host.connect(agent, ours, { request: standInRequest(), user: undefined, local: true });
    this.#streams.add(ours);
    void ours.closed.then(() => this.#streams.delete(ours));
    return theirs;
  }

  #answer(turn: PromptContext): MaybePromise<PromptResult> {
    const { text, content, session } = turn;
    const count = this.prompts.push({ text, content, sessionId: session.id, cwd: session.cwd });
    const reply =
      this.#replies.shift() ??
      this.#fallback ??
      new Error(`The fake agent has no reply for prompt ${count}, ${JSON.stringify(text)}.`);
    if (typeof reply === 'string') return reply;
    if (typeof reply === 'function') return reply(turn);
    if (!(reply instanceof Error)) return from(reply);
    throw isRequestError(reply) ? reply : new RequestError(ErrorCode.internal, reply.message);
  }
}
