import {
  AcpAgent,
  type AcpContext,
  CloseSession,
  type CloseSessionRequest,
  DeleteSession,
  type DeleteSessionRequest,
  Initialize,
  type InitializeResponse,
  NewSession,
  type NewSessionRequest,
  Prompt,
  type PromptContext,
  type PromptRequest,
  type PromptResponse,
  type SessionContext,
  SetSessionConfigOption,
  type SetSessionConfigOptionRequest,
  type SetSessionConfigOptionResponse,
  SetSessionMode,
  type SetSessionModeRequest,
} from 'nestjs-acp';
import type { User } from '#service';
import type { HostedSession } from './hosted-session.js';
import { Launcher } from './launcher.js';
import { ProcessPool } from './process-pool.js';

/** Stands for the hosted agent. The store answers list, load, resume and fork, with no process. */
@AcpAgent({ name: 'gateway' })
export class GatewayAgent {
  constructor(
    private readonly launcher: Launcher,
    private readonly pool: ProcessPool,
  ) {}

  @Initialize()
  initialize(): Partial<InitializeResponse> {
    const { agentInfo, agentCapabilities } = this.launcher.greeting;
    const { promptCapabilities, mcpCapabilities: mcp } = agentCapabilities ?? {};
    const mcpCapabilities = { http: mcp?.http, sse: mcp?.sse };
    return { agentInfo, agentCapabilities: { promptCapabilities, mcpCapabilities } };
  }

  @NewSession()
  newSession(
    request: NewSessionRequest,
    context: SessionContext<User>,
  ): Promise<HostedSession['offer']> {
    return this.withHosted(context, (hosted) => hosted.offer);
  }

  @Prompt()
  prompt(request: PromptRequest, turn: PromptContext<User>): Promise<PromptResponse> {
    return this.withHosted(turn, (hosted) => hosted.answer(turn));
  }

  @SetSessionMode()
  setMode({ modeId }: SetSessionModeRequest, context: SessionContext<User>): Promise<void> {
    return this.withHosted(context, (hosted) => hosted.setMode(modeId));
  }

  @SetSessionConfigOption()
  setConfigOption(
    { configId, value }: SetSessionConfigOptionRequest,
    context: SessionContext<User>,
  ): Promise<SetSessionConfigOptionResponse> {
    return this.withHosted(context, async (hosted) => ({
      configOptions: await hosted.setConfigOption(configId, value),
    }));
  }

  @CloseSession()
  async close(
    request: CloseSessionRequest,
    { user, session }: SessionContext<User>,
  ): Promise<void> {
    if (this.pool.isRunning(user)) await this.pool.use(user, (hosted) => hosted.release(session));
  }

  @DeleteSession()
  async delete(request: DeleteSessionRequest, { user, session }: AcpContext<User>): Promise<void> {
    const keepsCopy = this.launcher.greeting.agentCapabilities?.sessionCapabilities?.delete;
    if (!session || !(keepsCopy || this.pool.isRunning(user))) return;
    await this.pool.use(user, (hosted) => hosted.delete(session));
  }

  private withHosted<T>(
    { user, session }: SessionContext<User>,
    work: (hosted: HostedSession) => T | Promise<T>,
  ): Promise<T> {
    return this.pool.use(user, async (process) => work(await process.counterpartOf(session)));
  }
}
