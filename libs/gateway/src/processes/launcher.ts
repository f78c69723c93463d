import { mkdir, realpath } from 'node:fs/promises';
import { join } from 'node:path';
import { Logger } from '@nestjs/common';
import { AcpClient, type InitializeResponse } from 'nestjs-acp';
import { messageOf } from '#portable';
import { type HostingSettings, OptionError, type EnvironmentVariables } from '../options.js';
import { Sandbox, type UserFolders } from '../sandbox/sandbox.js';
import { HostedProcess } from '../sessions/hosted-process.js';
import { endOrphans, gatewayMark } from './orphans.js';

/** The folder of the sandboxed users' homes, in the workspace. No user's name begins with a dot. */
const HOMES = '.homes';

/** How long an agent has to end a cancelled call, before its process is replaced. */
export const CANCEL_MS = 6000;

/** Every user's process may have four times this waiting for a stalled reader, all in one heap. */
const BUFFERED_BYTES = 2 * 1024 * 1024;

/** Starts the hosted agent. */
export class Launcher {
  private readonly logger = new Logger('Gateway');

  private constructor(
    private readonly settings: HostingSettings,
    private readonly workspace: string,
    private readonly mark: EnvironmentVariables,
    private readonly sandbox: Sandbox | undefined,
  ) {}

  /** Prepares the workspace, and ends what a killed gateway left running in it. */
  static async create(settings: HostingSettings): Promise<Launcher> {
    await makeFolder(settings.workspace).catch((error: unknown) => {
      throw new OptionError('workspace', messageOf(error));
    });
    const workspace = await realpath(settings.workspace);
    await endOrphans(workspace);
    const sandbox =
      settings.sandbox && (await Sandbox.create(settings, settings.sandbox, workspace));
    // The links that lead to the workspace don't exist in a sandbox.
    const path = sandbox ? workspace : settings.workspace;
    return new Launcher(settings, path, gatewayMark(workspace), sandbox);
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
    const greeting = client.agent!;
    await client.close();
    const offered = greeting.authMethods?.map(({ id }) => id) ?? [];
    if (auth !== undefined && !offered.includes(auth)) {
      throw new OptionError('auth', `the agent's methods are ${offered.join(', ') || 'none'}.`);
    }
    return greeting;
  }

  /** Starts the process of the user whose folder is `name`. */
  async start(name: string, user: unknown): Promise<HostedProcess> {
    const { env } = this.settings;
    const variables = typeof env === 'function' ? await env(user) : env;
    const own = { folder: join(this.workspace, name), home: join(this.workspace, HOMES, name) };
    await makeFolder(own.folder);
    if (this.sandbox) await makeFolder(own.home);
    return new HostedProcess(await this.connect(name, variables, own), own.folder);
  }

  /** It gets no file or terminal handlers, which would act on this machine in the gateway's name. */
  private async connect(
    name: string,
    variables: EnvironmentVariables,
    own?: UserFolders,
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

async function makeFolder(path: string): Promise<void> {
  await mkdir(path, { recursive: true, mode: 0o700 });
}
