import { isUtf8 } from 'node:buffer';
import { randomBytes } from 'node:crypto';
import { lstat, realpath, rename, symlink } from 'node:fs/promises';
import { join, relative, resolve } from 'node:path';
import { type AgentSession, ErrorCode, RequestError, type SessionContext } from 'nestjs-acp';
import { CallContext } from '#internal';
import { type FilePart, type FolderListing, noop, type SessionChanges } from '#portable';
import { OptionError } from '../option-error.js';
import type { HostingSettings } from '../options.js';
import { listFolder, readPart } from './files.js';
import type { FolderRecords } from './folder-records.js';
import { git, recordBase, Repository, withoutCredentials } from './repository.js';
import { copyOf, patchOf, type ScriptRunner } from './scripts.js';
import { foldersOf, makeFolder, mirrorOf, userNameOf } from './user-folders.js';

/** JSON can make text six times as long, and a client takes messages of up to 32 MiB. */
const MOST_TEXT_BYTES = 4 * 2 ** 20;

/** The name of a session's own folder in its user's. A session with none works in the user's itself. */
export function ownFolderOf({ state }: AgentSession): string | undefined {
  return state.folder as string | undefined;
}

/** Makes, copies and reads the folders in which sessions work. */
export class SessionFolders {
  private readonly repository: Repository | undefined;

  private constructor(
    private readonly settings: HostingSettings,
    private readonly workspace: string,
    private readonly records: FolderRecords,
    private readonly runScript: ScriptRunner,
  ) {
    const { repository: url, name } = settings;
    if (url)
      this.repository = new Repository(url, mirrorOf(workspace, name, withoutCredentials(url)));
  }

  static async create(
    settings: HostingSettings,
    workspace: string,
    records: FolderRecords,
    runScript: ScriptRunner,
  ): Promise<SessionFolders> {
    const folders = new SessionFolders(settings, workspace, records, runScript);
    if (!folders.areOwn) return folders;
    const { repository } = folders;
    await git(['--version']).catch(() => {
      throw new OptionError(repository ? 'repository' : 'prepare', 'it needs git on the PATH.');
    });
    repository?.prefetch();
    return folders;
  }

  /** Whether a new session gets a folder of its own. */
  get areOwn(): boolean {
    return Boolean(this.repository ?? this.settings.prepare);
  }

  /** Gives a new session its folder, which stays if `open` succeeds. */
  make<T>(context: SessionContext, open: () => Promise<T>): Promise<T> {
    if (!this.areOwn) return open();
    const { user, signal } = context;
    const { folder, records } = foldersOf(this.workspace, userNameOf(context));
    return this.withNewFolder(context, async (name) => {
      // It is filled where the agent, at work in another session, can't plant a link or a hook.
      const directory = join(records, name);
      const author = CallContext.ownerOf(context) ?? 'anonymous';
      await makeFolder(directory);
      await this.repository?.clone(directory, branchOf(name), author, signal);
      if (this.settings.prepare) {
        await this.settings.prepare({ user, directory });
        await recordBase(directory, signal);
      }
      await rename(directory, join(folder, name));
      await symlink(join(folder, name), directory, 'junction');
      return open();
    });
  }

  /** Gives a fork, which has its origin's state, a copy of its origin's folder. */
  async copy(context: SessionContext): Promise<void> {
    const origin = ownFolderOf(context.session);
    if (origin === undefined) return;
    await this.checkPresent(context);
    await this.withNewFolder(context, (name) => {
      const script = copyOf(origin, name, this.repository && branchOf(name));
      return this.runScript(userNameOf(context), script, context.signal);
    });
  }

  /** Rejects if the session's folder is gone, and otherwise notes that it may hold work. */
  async use(context: SessionContext): Promise<void> {
    const name = ownFolderOf(context.session);
    if (name === undefined) return;
    await this.checkPresent(context);
    await this.records.markUsed(context, name);
  }

  async remove(context: SessionContext): Promise<void> {
    const name = ownFolderOf(context.session);
    if (name !== undefined) await this.records.remove(userNameOf(context), name);
  }

  async list(context: SessionContext, path = ''): Promise<FolderListing> {
    return {
      root: this.pathOf(context),
      ...(await listFolder(...(await this.find(context, path)))),
    };
  }

  async read(context: SessionContext, path: string, offset = 0): Promise<FilePart> {
    return readPart(...(await this.find(context, path)), offset);
  }

  async changes(context: SessionContext): Promise<SessionChanges> {
    const name = ownFolderOf(context.session);
    if (name === undefined) {
      const message =
        "This session shares its folder with its user's others, so it has no changes of its own. Host the agent with --repository, `repository` or `prepare`.";
      throw new RequestError(ErrorCode.invalidRequest, message);
    }
    await this.checkPresent(context);
    const { stdout, stderr } = await this.runScript(
      userNameOf(context),
      patchOf(name),
      context.signal,
    );
    const encoding = stdout.length <= MOST_TEXT_BYTES && isUtf8(stdout) ? 'utf8' : 'base64';
    return { patch: stdout.toString(encoding), encoding, ...(stderr && { warning: stderr }) };
  }

  close(): void {
    this.repository?.close();
  }

  /** The name is not the session's id, which an app may choose, and may use again after a delete. */
  private withNewFolder<T>(
    context: SessionContext,
    fill: (name: string) => Promise<T>,
  ): Promise<T> {
    const { session } = context;
    const name = `${session.id.slice(0, 8).replaceAll(/\W/g, '_')}-${randomBytes(4).toString('hex')}`;
    session.state.folder = name;
    return this.records.add(context, name, () => fill(name));
  }

  private pathOf(context: SessionContext): string {
    const { folder } = foldersOf(this.workspace, userNameOf(context));
    return join(folder, ownFolderOf(context.session) ?? '');
  }

  /** The session's real folder, and a path from there. Only the links above the user's folder are the operator's. */
  private async find(context: SessionContext, path: string): Promise<[root: string, path: string]> {
    const { folder } = foldersOf(this.workspace, userNameOf(context));
    const real = await realpath(folder).catch(() => folder);
    const named = this.pathOf(context);
    return [join(real, relative(folder, named)), relative(named, resolve(named, path)) || '.'];
  }

  private async checkPresent(context: SessionContext): Promise<void> {
    if ((await lstat(this.pathOf(context)).catch(noop))?.isDirectory()) return;
    throw new RequestError(
      ErrorCode.internal,
      "This session's folder is gone. Start a new session.",
    );
  }
}

function branchOf(folder: string): string {
  return `acp/${folder}`;
}
