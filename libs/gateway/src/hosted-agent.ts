import type { AcpUser, BuiltAgent } from 'nestjs-acp';
import { type FunctionAgent, ownerOf, servingSettings, standInRequest } from '#internal';
import { FolderRecords } from './folders/folder-records.js';
import { SessionFolders } from './folders/session-folders.js';
import { folderNameOf, foldersOf } from './folders/user-folders.js';
import { type HostedAgentOptions, hostingSettings } from './options.js';
import { Launcher } from './processes/launcher.js';
import { ProcessPool } from './processes/process-pool.js';
import type { ProcessCounts, RunningUser } from './processes/status.js';
import { standIn } from './stand-in.js';

/**
 * Somebody else's stdio agent, with one process for each active user. A `user` is the app's own
 * object, or the id that `ownerOf` makes of it, or `undefined` where there is no sign-in.
 */
export interface HostedAgent<User = AcpUser> extends BuiltAgent {
  /** How its places are used right now, for a health route or a gauge. */
  processes(): ProcessCounts;
  /** The users who have a process in this replica. */
  list(): RunningUser[];
  /** Kills all of a user's processes on this host, and fails their turns. Their next prompt starts another. */
  stop(user: User | string | undefined): Promise<void>;
  /** The path of a user's folder, which holds those of their sessions. Don't trust what is in it. */
  folderOf(user: User | string | undefined): string;
  /** Stops every user's process. `AcpModule` does this at shutdown for the agents in `agents`. */
  close(): Promise<void>;
}

/**
 * Makes an agent that stands for a stdio agent, for `AcpModule.forRoot({ agents })`. It runs the
 * command once, and rejects with the cause if that or the sandbox doesn't work.
 */
export async function hostedAgent<User = AcpUser>(
  options: HostedAgentOptions<User>,
): Promise<HostedAgent<User>> {
  const settings = hostingSettings(options);
  const launcher = await Launcher.create(settings);
  const greeting = await launcher.tryOut();
  const { workspace, runScript } = launcher;
  const records = new FolderRecords(workspace);
  const folders = await SessionFolders.create(settings, workspace, records, runScript);
  const pool = new ProcessPool(settings, launcher);
  const agent = standIn(settings.name, greeting, pool, folders) as FunctionAgent;

  let serving = servingSettings({});
  agent.onServed = (name, given) => {
    serving = servingSettings(given);
    if (serving.sessions) records.keepInStep(name, serving.sessions);
  };
  const idOf = (user: unknown): string | undefined =>
    user === undefined || typeof user === 'string'
      ? user
      : ownerOf(
          serving,
          user,
          standInRequest({ remedy: "Pass the owner's id in place of the user." }),
        );
  const end = (): Promise<void> => {
    records.close();
    folders.close();
    return pool.close();
  };
  const [run, close] = [agent.run.bind(agent), agent.close.bind(agent)];
  // `AcpModule` takes only the builder's own object.
  return Object.assign(agent, {
    processes: () => pool.counts(),
    list: () => pool.list(),
    stop: async (user: unknown) => pool.stopUser(idOf(user)),
    folderOf: (user: unknown) => foldersOf(workspace, folderNameOf(idOf(user))).folder,
    run: (given?: Parameters<BuiltAgent['run']>[0]) => run(given).finally(end),
    close: () => close().finally(end),
  });
}
