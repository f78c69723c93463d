import {
  AcpAgentBuilder,
  type AcpContext,
  type BuiltAgent,
  type InitializeResponse,
  type PromptOptions,
  RequestError,
  type SessionContext,
} from 'nestjs-acp';
import { z } from 'zod';
import { FILES, type FilesCapability, invalidParams } from '#portable';
import type { SessionFolders } from './folders/session-folders.js';
import type { ProcessPool } from './processes/process-pool.js';
import type { HostedSession } from './sessions/hosted-session.js';

const inSession = z.looseObject({ sessionId: z.string() });
const listParams = inSession.extend({ path: z.string().optional() });
const readParams = inSession.extend({ path: z.string(), offset: z.int().nonnegative().optional() });

/** The agent that clients talk to. The store answers list, load and resume, with no process. */
export function standIn(
  name: string,
  greeting: InitializeResponse,
  pool: ProcessPool,
  folders: SessionFolders,
): BuiltAgent {
  const { agentInfo, agentCapabilities } = greeting;
  const { promptCapabilities, mcpCapabilities: mcp, sessionCapabilities } = agentCapabilities ?? {};
  const { image = false, audio = false, embeddedContext = false } = promptCapabilities ?? {};
  const content = { image, audio, embeddedContext };
  const files: FilesCapability = { changes: folders.areOwn };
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
        _meta: { [FILES.capability]: files },
      },
    }))
    .onNewSession((_, context) =>
      pool.use(context, (process) =>
        folders.make(context, async () => (await process.counterpartOf(context.session)).offer),
      ),
    )
    .onForkSession((_, context) => {
      // Only a store gives a fork its origin's state, which has this from the start.
      if (!context.session.state.link) throw RequestError.methodNotFound(context.method);
      return folders.copy(context);
    })
    .onPrompt(
      (_, turn) =>
        pool.use(turn, async (process) => {
          await folders.use(turn);
          return process.answer(turn);
        }),
      { ...content, whenBusy: whenBusyOf(greeting) },
    )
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
      if (!session) return;
      if (sessionCapabilities?.delete || pool.isRunning(context))
        await pool.use(context, (process) => process.delete(session));
      await folders.remove(withSession(context));
    })
    .onErase((owner) => pool.erase(owner))
    .onExtRequest(
      FILES.list,
      ({ path }, context) => folders.list(withSession(context), path),
      listParams,
    )
    .onExtRequest(
      FILES.read,
      ({ path, offset }, context) => folders.read(withSession(context), path, offset),
      readParams,
    )
    .onExtRequest(FILES.changes, (_, context) => folders.changes(withSession(context)), inSession)
    .build();
}

function withSession(context: AcpContext): SessionContext {
  if (context.session) return context as SessionContext;
  throw invalidParams('sessionId must name a session that is open on this connection');
}

/** The stand-in takes a prompt during a turn as the agent says that it would itself. */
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
