import {
  AcpAgentBuilder,
  type AcpUser,
  type BuiltAgent,
  type InitializeResponse,
  type PromptOptions,
  type SessionContext,
} from 'nestjs-acp';
import { type HostedAgentOptions, hostingSettings } from './options.js';
import { Launcher } from './processes/launcher.js';
import { type ProcessCounts, ProcessPool } from './processes/process-pool.js';
import type { HostedSession } from './sessions/hosted-session.js';

/** Somebody else's stdio agent, with one process for each active user. */
export interface HostedAgent extends BuiltAgent {
  /** How its places are used right now, for a health route or a gauge. */
  processes(): ProcessCounts;
  /** Stops every user's process. `AcpModule` does this at shutdown for the agents in `agents`. */
  close(): Promise<void>;
}

/**
 * Makes an agent that stands for a stdio agent, for `AcpModule.forRoot({ agents })`. It runs the
 * command once, and rejects with the cause if that or the sandbox doesn't work.
 */
export async function hostedAgent<User = AcpUser>(
  options: HostedAgentOptions<User>,
): Promise<HostedAgent> {
  const settings = hostingSettings(options);
  const launcher = await Launcher.create(settings);
  const greeting = await launcher.tryOut();
  const pool = new ProcessPool(settings, launcher);
  const agent = standIn(settings.name, greeting, pool);
  const [run, close] = [agent.run.bind(agent), agent.close.bind(agent)];
  // `AcpModule` takes only the builder's own object.
  return Object.assign(agent, {
    processes: () => pool.counts(),
    run: (serving?: Parameters<BuiltAgent['run']>[0]) => run(serving).finally(() => pool.close()),
    close: () => close().finally(() => pool.close()),
  });
}

/** The store answers list, load, resume and fork, with no process. */
function standIn(name: string, greeting: InitializeResponse, pool: ProcessPool): BuiltAgent {
  const { agentInfo, agentCapabilities } = greeting;
  const { promptCapabilities, mcpCapabilities: mcp, sessionCapabilities } = agentCapabilities ?? {};
  const { image = false, audio = false, embeddedContext = false } = promptCapabilities ?? {};
  const content = { image, audio, embeddedContext };
  const withHosted = <T>(
    context: SessionContext,
    work: (hosted: HostedSession) => T | Promise<T>,
  ): Promise<T> =>
    pool.use(context, async (process) => work(await process.counterpartOf(context.session)));

  return new AcpAgentBuilder({
    name,
    title: agentInfo?.title || agentInfo?.name || undefined,
    version: agentInfo?.version || undefined,
  })
    .onInitialize(() => ({
      agentInfo: agentInfo ?? { name, version: 'unknown' },
      authMethods: [],
      agentCapabilities: {
        promptCapabilities: content,
        mcpCapabilities: { http: mcp?.http ?? false, sse: mcp?.sse ?? false },
        sessionCapabilities: { close: {}, delete: {} },
      },
    }))
    .onNewSession((_, context) => withHosted(context, (hosted) => hosted.offer))
    .onPrompt((_, turn) => withHosted(turn, (hosted) => hosted.answer(turn)), {
      ...content,
      whenBusy: whenBusyOf(greeting),
    })
    .onSetSessionMode(({ modeId }, context) =>
      withHosted(context, (hosted) => hosted.setMode(modeId)),
    )
    .onSetSessionConfigOption(({ configId, value }, context) =>
      withHosted(context, async (hosted) => ({
        configOptions: await hosted.setConfigOption(configId, value),
      })),
    )
    .onCloseSession(async (_, context) => {
      if (pool.isRunning(context))
        await pool.use(context, (process) => process.release(context.session));
    })
    .onDeleteSession(async (_, context) => {
      const { session } = context;
      if (session && (sessionCapabilities?.delete || pool.isRunning(context)))
        await pool.use(context, (process) => process.delete(session));
    })
    .onErase((owner) => pool.erase(owner))
    .build();
}

/** The gateway takes a prompt during a turn as the agent says that it would itself. */
function whenBusyOf({
  protocolVersion,
  _meta,
  agentCapabilities,
}: InitializeResponse): PromptOptions['whenBusy'] {
  const { supported } = Object(_meta?.steering) as { supported?: unknown };
  if (supported === true) return 'steer';
  const { promptQueueing } = Object(agentCapabilities?._meta?.claudeCode) as {
    promptQueueing?: unknown;
  };
  return protocolVersion > 1 || promptQueueing === true ? 'queue' : 'reject';
}
