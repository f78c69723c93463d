import { existsSync } from 'node:fs';
import { realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { Logger } from '@nestjs/common';
import { type AcpConsumer, AcpClient, type InitializeResponse } from 'nestjs-acp';
import { childEnvironment, type Program, type ProgramStarter } from '#internal';
import { messageOf } from '#portable';
import type { ScriptRunner } from '../folders/scripts.js';
import {
  discardFolders,
  foldersOf,
  makeFolder,
  POLICY_COPIES,
  removeDiscarded,
} from '../folders/user-folders.js';
import { Egress } from '../network/egress.js';
import { type Keys, resolveKeys } from '../network/keys.js';
import { OptionError } from '../option-error.js';
import type { EnvironmentVariables, HostingSettings } from '../options.js';
import { agentFiles, findProgram } from '../sandbox/needed-files.js';
import { follow, isWithin } from '../sandbox/paths.js';
import { GEMINI } from '../sandbox/policies.js';
import { RunningProgram } from '../sandbox/running-program.js';
import { type Place, Sandbox } from '../sandbox/sandbox.js';
import { HostedProcess } from '../sessions/hosted-process.js';
import { endOrphans, endProcessesOf, hostMark, userMark } from './marks.js';
import { scriptRunner } from './script-runner.js';

/** How long an agent has to end a cancelled call, before its process is replaced. */
export const CANCEL_MS = 6000;

/** Every user's process may have four times this waiting for a stalled reader, all in one heap. */
const BUFFERED_BYTES = 2 * 1024 * 1024;

/** One start of the agent. */
interface Launch {
  /** The name of its user's folder. */
  name: string;
  variables: EnvironmentVariables;
  keys: Keys;
  place: Place;
  consumer?: AcpConsumer;
}

/** Starts the hosted agent in a user's folder, and removes what it left there. */
export class Launcher {
  /** The workspace as the agent sees it. The links that lead there don't exist in a sandbox. */
  readonly workspace: string;
  private readonly logger = new Logger('Hosting');
  private readonly mark: EnvironmentVariables;
  private agentName: string | undefined;
  private shellSandbox: Sandbox | undefined;

  private constructor(
    private readonly settings: HostingSettings,
    private readonly realWorkspace: string,
    private readonly sandbox: Sandbox | undefined,
  ) {
    this.mark = hostMark(realWorkspace);
    this.workspace = sandbox ? realWorkspace : settings.workspace;
  }

  /** Prepares the workspace, and clears what a killed service left in it. */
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
        'Hosting',
      ),
    );
    const { command, args, trialEnv, sandbox: given } = settings;
    const program = { command, args, cwd: undefined, env: childEnvironment({ env: trialEnv }) };
    const sandbox =
      given && (await Sandbox.create(program, { ...given, hidden: [...given.hidden, workspace] }));
    for (const path of sandbox?.settings.readOnly ?? []) checkOutside(workspace, path);
    return new Launcher(settings, workspace, sandbox);
  }

  /** A trial run finds a wrong command at once, and lets clients connect without a process. */
  async tryOut(): Promise<InitializeResponse> {
    const { trialEnv: variables, auth, keys: given } = this.settings;
    const keys = typeof given === 'function' ? {} : given;
    // A wrong key or a missing package is no fault of the command.
    const network = this.sandbox?.settings.network ?? 'host';
    const env = childEnvironment({ env: variables });
    (await Egress.open(network, resolveKeys(keys, env), env, 'trial')).close();
    const trial = { name: 'trial', variables, keys, place: {} };
    const { client } = await this.connect(trial).catch((error: unknown) => {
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
    const { env, keys, prepare } = this.settings;
    const given = typeof env === 'function' ? await env(user) : env;
    const { folder, home, records } = foldersOf(this.workspace, name);
    const policyCopies =
      this.agentName === GEMINI ? join(this.workspace, POLICY_COPIES) : undefined;
    let process: HostedProcess | undefined;
    const launch: Launch = {
      name,
      variables: { ...given, ...userMark(this.realWorkspace, name) },
      keys: typeof keys === 'function' ? await keys(user) : keys,
      // What `prepare` installs may name the path under which it saw the session's folder.
      place: { folder, home, policyCopies, alias: prepare && records },
      consumer: (notification) => process?.relaySubagent(notification),
    };
    await makeFolder(folder);
    if (this.sandbox) await makeFolder(home);
    const { ino } = await stat(folder);
    const { client, program } = await this.connect(launch);
    return (process = new HostedProcess(client, program, folder, ino));
  }

  /** A script has the agent's confinement and limits, but no network, keys or `HOME`. */
  readonly runScript: ScriptRunner = scriptRunner(async (name, given, { isReadOnly }) => {
    const { folder } = foldersOf(this.workspace, name);
    const env = { ...given.env, ...this.mark, ...userMark(this.realWorkspace, name) };
    const program = { ...given, cwd: folder, env };
    if (!this.sandbox) return RunningProgram.unconfined(program);
    const { settings } = this.sandbox;
    const readOnly = [...settings.readOnly, ...agentFiles(findProgram('git') ?? 'git', [])];
    this.shellSandbox ??= await Sandbox.create(
      { ...program, args: [] },
      { ...settings, network: [], readOnly: readOnly.filter((path) => existsSync(path)) },
    );
    return this.shellSandbox.start(program, { folder, isReadOnly });
  });

  /** Kills a user's processes in this workspace, whichever agent on this host started them. */
  endProcesses(name: string): Promise<void> {
    return endProcessesOf(this.realWorkspace, name);
  }

  /** Removes a user's folder and `HOME`, and kills what still runs there. */
  async erase(name: string): Promise<void> {
    await discardFolders(this.realWorkspace, name);
    await this.endProcesses(name);
    await removeDiscarded(this.realWorkspace, name);
  }

  /** It gets no file or terminal handlers, which would act on this machine outside the sandbox. */
  private async connect(launch: Launch): Promise<{ client: AcpClient; program: RunningProgram }> {
    const { command, args, auth, protocolVersions } = this.settings;
    const { name, variables, place, consumer } = launch;
    const keys = resolveKeys(launch.keys, variables);
    let starting: Promise<RunningProgram> | undefined;
    const start = async (program: Program): Promise<RunningProgram> => {
      if (this.sandbox) return this.sandbox.start(program, place, { keys, label: name });
      const egress = await Egress.open('host', keys, program.env, name);
      return RunningProgram.unconfined({ ...program, env: egress.env }, egress);
    };
    const sandbox: ProgramStarter = {
      kind: 'sandbox',
      // The client would start a lost agent again by itself, but that is for the pool to decide.
      start: (program) =>
        starting ? Promise.reject(new Error('it has ended')) : (starting = start(program)),
    };
    const env = { ...variables, ...this.mark };
    const builder = AcpClient.builder()
      .withTransport({ command, args, env, sandbox, cwd: place.folder ?? this.workspace })
      .protocolVersions(protocolVersions)
      .logger(new Logger(`AcpClient(${name})`))
      // Each client then gets these in a form that it has asked for.
      .clientCapabilities({
        session: { compaction: {} },
        subagents: {},
        _meta: { terminal_output: true },
      })
      .addConsumers(consumer ? [consumer] : [])
      .limits({ bufferedBytes: BUFFERED_BYTES })
      // Until then the turn has not ended, which is how the pool finds a frozen agent.
      .cancelGrace(CANCEL_MS + 500)
      // A crash also fails the call that was waiting, and the pool logs it there.
      .streamingErrorHandler((error) =>
        this.logger.warn(`${name}: ${error.message.split('\n', 1)[0]}`),
      )
      // During a turn, `delegate` takes these to the remote client.
      .onElicitation(() => ({ action: 'decline' }));
    const client = await (auth === undefined ? builder : builder.auth(auth)).build();
    return { client, program: await (starting as Promise<RunningProgram>) };
  }
}

/** Any folder of the workspace may be some user's, who could change what everybody runs. */
function checkOutside(workspace: string, path: string): void {
  const { real, links } = follow(path);
  if (![real, ...links].some((each) => each !== workspace && isWithin(workspace, each))) return;
  throw new OptionError(
    'workspace',
    `${path} is in it, and the sandbox has to share that with every user. Give the workspace a folder of its own.`,
  );
}
