import { type CanActivate, type INestApplicationContext, Logger, type Type } from '@nestjs/common';
import {
  type Acp,
  AcpClient,
  type AcpClientOptions,
  type AcpPromptOptions,
  type AcpSession,
  type AcpSteerOptions,
  type AcpTools,
  type AcpTurn,
  type AcpUpdate,
  rejectAll,
} from 'nestjs-acp';
import { ClientCore, ClientLifecycle, connected, keepMaskedCauses, ownAgents } from '#internal';
import { abstaining, type Content } from '#portable';
import { ScratchFiles } from './scratch-files.js';
import { type ScriptedCommand, scriptedTerminals } from './scripted-terminals.js';

/** The options of {@link createTestClient}: these, and those of any client. */
export interface TestClientOptions extends Omit<AcpClientOptions, 'transports' | 'files'> {
  /** The agent's name. Default: the default agent. */
  agent?: string;
  /** The connection's user, as if `identify` had given it. */
  user?: unknown;
  /** The headers of the connection's request, for guards to read. */
  headers?: Record<string, string>;
  /**
   * Guards that don't run for this client, such as a global one that wants a real token: their
   * classes, or `true` for all. The others see `user`.
   */
  skipGuards?: boolean | readonly Type<CanActivate>[];
  /** The working directory, which needn't exist. Default: `/workspace`. */
  cwd?: string;
  /** The scratch file system at the start: texts by their path. `false` advertises no files. */
  files?: Readonly<Record<string, string>> | false;
  /** What each command line does; others exit with 127. Default: terminals are not advertised. */
  commands?: Readonly<Record<string, ScriptedCommand>>;
  /**
   * The answers to the first permission requests: `true`, `false` or an option's id. Later requests
   * go to `onPermission`, or else are left to other clients or rejected.
   */
  permissions?: readonly (boolean | string)[];
  /** Functions that are lent to the agent in the session. */
  tools?: AcpTools;
  /** `false` opens no session, for a test of what comes before one. Default: `true`. */
  session?: boolean;
}

/** An `AcpClient` in memory, which records what the agent does. */
export interface AcpTestClient extends AcpClient {
  /** The session that was opened with it. */
  readonly session: AcpSession;
  /** The scratch file system as it now is, by path relative to `cwd`. A test may change it. */
  readonly files: Record<string, string>;
  /** Every update so far. */
  readonly updates: AcpUpdate[];
  /** The permission requests so far, but for those that a session's or turn's own handler took. */
  readonly permissionRequests: Acp.RequestPermissionRequest[];
  /** The scripted command lines that the agent has run. */
  readonly commands: string[];
  /** Starts a turn in `session`. */
  prompt(content: Content, options?: AcpPromptOptions): AcpTurn;
  /** Offers the running turn of `session` a follow-up. */
  steer(content: Content, options?: AcpSteerOptions): Promise<'injected' | 'queued'>;
}

/**
 * Connects to an application's agent in memory, through its guards, pipes, interceptors and filters,
 * and opens a session. It starts the application if need be, and closes with it.
 */
export async function createTestClient(
  app: INestApplicationContext,
  options: TestClientOptions = {},
): Promise<AcpTestClient> {
  const { agent, user, headers, skipGuards, cwd = '/workspace', files = {}, ...others } = options;
  const { commands, permissions = [], tools, session: opens, ...rest } = others;
  keepMaskedCauses();
  const lifecycle = await started(app);
  const scratch = new ScratchFiles(cwd, files || {});
  const answers = [...permissions];
  const seen: Pick<AcpTestClient, 'files' | 'updates' | 'permissionRequests' | 'commands'> = {
    files: scratch.contents,
    updates: [],
    permissionRequests: [],
    commands: [],
  };
  const all: AcpClientOptions = {
    logger: new Logger('AcpTestClient'),
    terminals: commands && scriptedTerminals(commands, seen.commands),
    ...rest,
    transports: [{ agent, user, headers }],
    files: files ? scratch : undefined,
    consumers: [({ update }) => seen.updates.push(update), ...(options.consumers ?? [])],
    onPermission: (request, context) => {
      seen.permissionRequests.push(request);
      if (answers.length > 0) return answers.shift()!;
      return options.onPermission
        ? options.onPermission(request, context)
        : abstaining(rejectAll(request));
    },
  };
  const client = new AcpClient(new ClientCore(all, ownAgents(app, skipGuards)));
  lifecycle.add(client, 'AcpTestClient', 'lazy');
  await connected(client);
  const opened = opens === false ? undefined : await client.newSession({ cwd, tools });
  const session = (): AcpSession => {
    if (opened) return opened;
    throw new Error('This test client was made with `session: false`. Call newSession().');
  };
  const prompt: AcpTestClient['prompt'] = (content, each) => session().prompt(content, each);
  const steer: AcpTestClient['steer'] = (content, each) => session().steer(content, each);
  Object.defineProperty(client, 'session', { get: session });
  return Object.assign(client, seen, { prompt, steer }) as AcpTestClient;
}

async function started(app: INestApplicationContext): Promise<ClientLifecycle> {
  let lifecycle: ClientLifecycle;
  try {
    lifecycle = app.get(ClientLifecycle, { strict: false });
  } catch (cause) {
    throw new Error(
      'createTestClient() needs a compiled module that imports AcpModule.forRoot().',
      { cause },
    );
  }
  // A module doesn't know that an application made from it has started, and would run the hooks again.
  if (!lifecycle.hasStarted) await app.init();
  return lifecycle;
}
