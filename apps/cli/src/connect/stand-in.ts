import {
  type Acp,
  AcpAgentBuilder,
  AcpCapabilityError,
  type AcpClient,
  type AcpClientBuilder,
  AcpConnectionError,
  type AcpContext,
  type BuiltAgent,
  type PromptContext,
  RequestError,
} from 'nestjs-acp';
import { diagnose } from '../exit.js';
import { actFor, hasEditorLeft } from './editor.js';
import { withoutOurMeta } from './meta.js';
import { Sessions } from './sessions.js';

const METHOD_NOT_FOUND = -32_601;
const INTERNAL_ERROR = -32_603;

/** An agent whose every answer is the remote one's. The client behind it rides out dropped networks. */
export class StandIn {
  readonly agent: BuiltAgent;
  remote: AcpClient | undefined;
  /** How many of the editor's prompts the remote agent is working on. */
  turns = 0;
  private sessions!: Sessions;

  constructor(
    private readonly builder: AcpClientBuilder,
    private readonly onUnreachable: (error: unknown) => void,
  ) {
    this.agent = new AcpAgentBuilder({ name: 'nestjs-acp' })
      .onInitialize((request, context) => plainly(this.initialize(request, context)))
      .onAuthenticate((request, { signal }) =>
        plainly(this.client.authenticate(request, { signal })),
      )
      .onLogout(() => plainly(this.client.logout()))
      .onNewSession((request, { session, signal }) =>
        plainly(this.sessions.create(session, () => this.client.newSession(request, { signal }))),
      )
      .onForkSession((request, { session, signal }) =>
        plainly(this.sessions.create(session, () => this.client.forkSession(request, { signal }))),
      )
      .onLoadSession((request, { session, signal }) =>
        plainly(this.sessions.reopen(session, () => this.client.loadSession(request, { signal }))),
      )
      .onResumeSession((request, { session, signal }) =>
        plainly(
          this.sessions.reopen(session, () => this.client.resumeSession(request, { signal })),
        ),
      )
      .onListSessions(async (request, { signal }) => ({
        sessions: await plainly(this.client.listSessions(request, { signal })),
      }))
      .onCloseSession(({ sessionId }) => plainly(this.sessions.remove(sessionId)?.close()))
      .onDeleteSession(({ sessionId }, { signal }) => {
        this.sessions.remove(sessionId);
        return plainly(this.client.deleteSession(sessionId, { signal }));
      })
      .onSetSessionMode(({ sessionId, modeId }, { signal }) =>
        plainly(this.sessions.get(sessionId).setMode(modeId, { signal })),
      )
      .onSetSessionConfigOption(async ({ sessionId, configId, value }, { signal }) => ({
        configOptions: await plainly(
          this.sessions.get(sessionId).setConfigOption(configId, value, { signal }),
        ),
      }))
      .onPrompt((request, turn) => plainly(this.prompt(request, turn)))
      // Also for a turn that was running when the editor loaded the session.
      .onCancel(({ sessionId }) => this.sessions.get(sessionId).cancel())
      .onExtRequest('*', (params, { method, signal }) =>
        plainly(
          this.client.extRequest(method, params, { signal, timeout: Infinity, nonstandard: true }),
        ),
      )
      .onExtNotification('*', (params, { method }) =>
        plainly(this.client.extNotification(method, params, { nonstandard: true })),
      )
      .build();
  }

  /** No other method comes before `initialize` has succeeded. */
  private get client(): AcpClient {
    return this.remote!;
  }

  private async initialize(
    request: Acp.InitializeRequest,
    { connection }: AcpContext,
  ): Promise<Acp.InitializeResponse> {
    const sessions = (this.sessions = new Sessions(connection));
    try {
      this.remote = await actFor(connection, request, this.builder)
        .addConsumer((notification) => sessions.pass(notification))
        .build();
    } catch (error) {
      this.onUnreachable(error);
      throw error;
    }
    const greeting = this.remote.agent!;
    const agentCapabilities = withoutOurMeta(greeting.agentCapabilities ?? {});
    // Only an agent with a store of its own can serve `session/set_title`.
    const { title: _, ...sessionCapabilities }: Record<string, unknown> =
      agentCapabilities.sessionCapabilities ?? {};
    return {
      ...greeting,
      protocolVersion: 1,
      agentCapabilities: {
        ...agentCapabilities,
        ...(agentCapabilities.sessionCapabilities && { sessionCapabilities }),
      },
    };
  }

  private async prompt(
    request: Acp.PromptRequest,
    turn: PromptContext,
  ): Promise<Acp.PromptResponse> {
    const { sessionId, prompt, _meta } = withoutOurMeta(request);
    const remote = this.sessions.get(sessionId).prompt(prompt, { _meta, collect: false });
    turn.signal.addEventListener('abort', () => {
      if (!hasEditorLeft()) remote.cancel();
    });
    this.turns++;
    try {
      const {
        text: _text,
        messages: _all,
        toolCalls: _calls,
        plan: _plan,
        output: _output,
        ...response
      } = await remote;
      return response;
    } finally {
      this.turns--;
    }
  }
}

/** The command is the user's own, so its failures are shown to them and not masked. */
async function plainly<T>(work: Promise<T> | T): Promise<T> {
  try {
    return await work;
  } catch (error) {
    if (error instanceof AcpCapabilityError)
      throw new RequestError(METHOD_NOT_FOUND, error.message);
    if (!(error instanceof AcpConnectionError)) throw error;
    throw new RequestError(INTERNAL_ERROR, diagnose(error).message);
  }
}
