import { execFile } from 'node:child_process';
import { devNull } from 'node:os';
import { unescape } from 'node:querystring';
import { promisify } from 'node:util';
import { Logger } from '@nestjs/common';
import { ErrorCode, RequestError } from 'nestjs-acp';
import { masker, StepQueue, untilAborted } from '#portable';
import { BASE_REF, RECORD_BASE } from './scripts.js';

/** In the mirror: where the repository's default branch is. */
const DEFAULT_REF = 'refs/nestjs-acp/default';
const REFS = ['+refs/heads/*:refs/heads/*', '+refs/tags/*:refs/tags/*', `+HEAD:${DEFAULT_REF}`];
const GIT_MS = 1_800_000;

/**
 * A repository, with a mirror that no sandbox sees. Git runs here with this process's credentials, and
 * so only on folders that no agent has had.
 */
export class Repository {
  /** A copy of the mirror must not meet a fetch. */
  private readonly steps = new StepQueue();
  /** The fetch that has not begun yet, which all who ask meanwhile share. */
  private nextFetch: Promise<void> | undefined;
  private readonly closed = new AbortController();

  constructor(
    private readonly url: string,
    private readonly mirror: string,
  ) {}

  /** Begins the first fetch, which may take longer than a client waits for its session. */
  prefetch(): void {
    this.fetch().catch((error: unknown) => {
      if (!this.closed.signal.aborted)
        Logger.warn(`The repository can't be fetched. ${this.reasonOf(error)}`, 'Hosting');
    });
  }

  /** Brings the mirror up to date. */
  private fetch(): Promise<void> {
    return (this.nextFetch ??= this.steps.run(async () => {
      this.nextFetch = undefined;
      const { signal } = this.closed;
      const inMirror = ['-C', this.mirror, '-c', 'gc.autoDetach=false'];
      const options = ['-q', '--prune', '--no-write-fetch-head', '--no-recurse-submodules'];
      const fetch = (): Promise<string> =>
        git([...inMirror, 'fetch', ...options, '--', this.url, ...REFS], signal);
      await git(['init', '-q', '--bare', '--template=', this.mirror], signal);
      // Another replica may be fetching the same.
      await fetch().catch((error: Error) =>
        /\block\b/.test(error.message) ? fetch() : Promise.reject(error),
      );
    }));
  }

  /** Makes a clone at the latest commit of the default branch, on a new branch, with `author` as its user. */
  async clone(
    directory: string,
    branch: string,
    author: string,
    signal: AbortSignal,
  ): Promise<void> {
    const inClone = (...args: string[]): Promise<string> => git(['-C', directory, ...args], signal);
    try {
      await untilAborted(this.fetch(), signal);
      const commit = await this.steps.run(async () => {
        // Through a hard link, the agent could change the mirror.
        const options = ['-q', '--no-hardlinks', '--no-checkout', '--template=', '--origin=origin'];
        await git(['clone', ...options, '--', this.mirror, directory], signal);
        return git(['-C', this.mirror, 'rev-parse', DEFAULT_REF], signal);
      });
      await inClone('remote', 'set-url', '--', 'origin', withoutCredentials(this.url));
      await inClone('config', '--', 'user.name', author);
      await inClone('config', '--', 'user.email', author);
      await inClone('checkout', '-q', '-b', branch, commit);
      await inClone('update-ref', BASE_REF, commit);
    } catch (error) {
      signal.throwIfAborted();
      throw new RequestError(
        ErrorCode.internal,
        `The repository could not be cloned. ${this.reasonOf(error)}`,
      );
    }
  }

  /** What git said, without the URL's credentials. */
  private reasonOf(error: unknown): string {
    const { username = '', password = '', search = '' } = URL.parse(this.url) ?? {};
    // With no password, the name is a token, unless it is that of SSH.
    const secret = password || (this.url.startsWith('http') ? username : '');
    const secrets = [secret, unescape(secret), search];
    return masker(secrets.map((value) => ['password', value]))((error as Error).message);
  }

  close(): void {
    this.closed.abort();
  }
}

/** Takes a folder's files as they are now for the base of its changes. */
export async function recordBase(directory: string, signal: AbortSignal): Promise<void> {
  const inFolder = ['-C', directory, '-c', `core.excludesFile=${devNull}`];
  await git([...inFolder, 'init', '-q', '--template='], signal);
  // An alias runs in git's own shell, which Windows has too.
  await git([...inFolder, '-c', `alias.record-base=!${RECORD_BASE}`, 'record-base'], signal);
}

/** Whether git and `URL` agree on where the credentials end. Otherwise git would quote a part of them. */
export function hasClearCredentials(repository: string): boolean {
  if (!/:\/\/.*@/s.test(repository)) return true;
  return /^[\w+]+:\/\/[^/\\?#@]*@[^@]*$|^(file|ssh):/.test(repository) && URL.canParse(repository);
}

export function withoutCredentials(repository: string): string {
  const url = repository.includes('://') && URL.parse(repository);
  if (!url) return repository;
  const username = url.protocol.includes('ssh') ? url.username : '';
  return Object.assign(url, { username, password: '', search: '' }).href;
}

/** Gives git's output, or rejects with what it said. */
export async function git(args: string[], signal?: AbortSignal): Promise<string> {
  const env = { ...process.env, GIT_TERMINAL_PROMPT: '0' };
  try {
    return (await promisify(execFile)('git', args, { env, signal, timeout: GIT_MS })).stdout.trim();
  } catch (error) {
    // The error's own message has the command line.
    const { stderr, code, signal: ending } = error as Record<string, string | undefined>;
    throw new Error(stderr?.trim() || `git ended with ${ending ?? code}.`);
  }
}
