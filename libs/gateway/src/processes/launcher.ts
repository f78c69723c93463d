import { realpath, stat } from 'node:fs/promises';
import { Logger } from '@nestjs/common';
import { AcpClient, type InitializeResponse } from 'nestjs-acp';
import { messageOf } from '#portable';
import { type HostingSettings, OptionError, type EnvironmentVariables } from '../options.js';
import { Sandbox, type UserProcess } from '../sandbox/sandbox.js';
import { HostedProcess } from '../sessions/hosted-process.js';
import { endOrphans, endProcessesOf, gatewayMark, userMark } from './marks.js';
import { discardFolders, foldersOf, makeFolder, removeDiscarded } from './user-folders.js';

/** How long an agent has to end a cancelled call, before its process is replaced. */
export const CANCEL_MS = 6000;

/** Every user's process may have four times this waiting for a stalled reader, all in one heap. */
const BUFFERED_BYTES = 2 * 1024 * 1024;

/** Starts the hosted agent in a user's folder, and removes what it left there. */
export class Launcher {
  private readonly logger = new Logger('Gateway');
  private readonly mark: EnvironmentVariables;
  /** The workspace as the agent sees it. The links that lead there don't exist in a sandbox. */
  private readonly workspace: string;
  private agentName: string | undefined;

  private constructor(
    private readonly settings: HostingSettings,
    private readonly realWorkspace: string,
    private readonly sandbox: Sandbox | undefined,
  ) {
    this.mark = gatewayMark(realWorkspace);
    this.workspace = sandbox ? realWorkspace : settings.workspace;
  }

  /** Prepares the workspace, and clears what a killed gateway left in it. */
  static async create(settings: HostingSettings): Promise<Launcher> {
    await makeFolder(settings.workspace).catch((error: unknown) => {
      throw new OptionError('workspace', messageOf(error));
    });
    const workspace = await realpath(settings.workspace);
    await endOrphans(workspace);
    await removeDiscarded(workspace).catch((error: unknown) =>
      Logger.error(
        `An erased user's files can't be removed. ${messageOf(error)}`,
        undefined,
        'Gateway',
      ),
    );
    const sandbox =
      settings.sandbox && (await Sandbox.create(settings, settings.sandbox, workspace));
    return new Launcher(settings, workspace, sandbox);
  }

  /** A trial run finds a wrong command at once, and lets clients connect without a process. */
  async tryOut(): Promise<InitializeResponse> {
    const { trialEnv, auth } = this.settings;
    const client = await this.connect('trial', trialEnv).catch((error: unknown) => {
      const advice = this.sandbox
        ? '\nIt ran in the sandbox. Add any file that it missed with `sandbox.readOnly` or --sandbox-read.'
        : '';
      throw new OptionError(
        'command',
        `did not start as an ACP agent. ${messageOf(error)}${advice}`,
      );
    });
    const greeting = await client.connect();
    await client.close();
    this.agentName = greeting.agentInfo?.name;
    const offered = greeting.authMethods?.map(({ id }) => id) ?? [];
    if (auth !== undefined && !offered.includes(auth)) {
      throw new OptionError('auth', `the agent's methods are ${offered.join(', ') || 'none'}.`);
    }
    return greeting;
  }

  /** Starts the process of the user whose folder is `name`. */
  async start(name: string, user: unknown): Promise<HostedProcess> {
    const { env } = this.settings;
    const given = typeof env === 'function' ? await env(user) : env;
    const variables = { ...given, ...userMark(this.realWorkspace, name) };
    const own = { ...foldersOf(this.workspace, name), agentName: this.agentName };
    await makeFolder(own.folder);
    if (this.sandbox) await makeFolder(own.home);
    const { ino } = await stat(own.folder);
    return new HostedProcess(await this.connect(name, variables, own), own.folder, ino);
  }

  /** Removes a user's folder and `HOME`, and kills what still runs there. */
  async erase(name: string): Promise<void> {
    const workspace = this.realWorkspace;
    await discardFolders(workspace, name);
    await endProcessesOf(workspace, name);
    await removeDiscarded(workspace, name);
  }

  /** It gets no file or terminal handlers, which would act on this machine in the gateway's name. */
  private async connect(
    name: string,
    variables: EnvironmentVariables,
    own?: UserProcess,
  ): Promise<AcpClient> {
    const { command, args, auth, protocolVersions } = this.settings;
    const env = { ...variables, ...this.mark };
    const program = this.sandbox?.confine(env, own) ?? { command, args, env };
    const builder = AcpClient.builder()
      .withTransport({ ...program, cwd: own?.folder ?? this.workspace })
      .protocolVersions(protocolVersions)
      .logger(new Logger(`AcpClient(${name})`))
      // Codex then reports a command's output in the form that Zed reads, as our clients do too.
      .clientCapabilities({ _meta: { terminal_output: true } })
      .limits({ bufferedBytes: BUFFERED_BYTES })
      // Until then the turn has not ended, which is how the pool finds a frozen agent.
      .cancelGrace(CANCEL_MS + 500)
      // A crash also fails the call that was waiting, and the pool logs it there.
      .streamingErrorHandler((error) =>
        this.logger.warn(`${name}: ${error.message.split('\n', 1)[0]}`),
      )
      // During a turn, `delegate` takes these to the remote client.
      .onElicitation(() => ({ action: 'decline' }));
    return (auth === undefined ? builder : builder.auth(auth)).build();
  }
}
