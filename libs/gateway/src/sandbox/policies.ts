import { createHash, randomUUID } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import { attempt } from '#internal';

/** Where administrators put rules for Claude Code, Codex, Qwen Code and OpenCode. */
const POLICY_FOLDERS = ['/etc/claude-code', '/etc/codex', '/etc/qwen-code', '/etc/opencode'];

/** Gemini CLI's name in its answer to `initialize`. */
export const GEMINI = 'gemini-cli';

/** The administrator's rules for any agent. An agent that can't read them runs without them. */
export function policyPaths(variables: NodeJS.ProcessEnv): string[] {
  return [...POLICY_FOLDERS, ...geminiPolicyPaths(variables)];
}

export function geminiPolicyPaths({
  GEMINI_CLI_SYSTEM_SETTINGS_PATH: settings = '',
  GEMINI_CLI_SYSTEM_DEFAULTS_PATH: defaults = join(dirname(settings), 'system-defaults.json'),
}: NodeJS.ProcessEnv): string[] {
  return ['/etc/gemini-cli', settings, defaults].filter((path) => isAbsolute(path));
}

/** The files at or below `path`, also through links, since a policy is often linked into place. */
export function filesAt(path: string, above: readonly string[] = []): string[] {
  return attempt(() => {
    const stats = statSync(path);
    if (!stats.isDirectory()) return stats.isFile() ? [path] : [];
    const real = realpathSync(path);
    if (above.includes(real)) return [];
    return readdirSync(path).flatMap((name) => filesAt(join(path, name), [...above, real]));
  }, []);
}

/**
 * bubblewrap's arguments for showing `files` as root's. Gemini CLI skips a policy that root doesn't
 * own, and a sandbox knows only this process's user. So that user is named root, and owns copies.
 */
export function mountsOwnedByRoot(files: readonly string[], copies: string): string[] {
  if (files.length === 0) return [];
  return ['--uid', '0', ...files.flatMap((path) => ['--ro-bind', copyOf(path, copies), path])];
}

/** A copy is named by its content, so it never changes under a running sandbox. */
function copyOf(path: string, folder: string): string {
  const content = readFileSync(path);
  const copy = join(folder, createHash('sha256').update(content).digest('hex'));
  if (existsSync(copy)) return copy;
  const draft = join(folder, randomUUID());
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  // A policy's hooks are scripts.
  writeFileSync(draft, content, { mode: 0o500, flush: true });
  renameSync(draft, copy);
  return copy;
}
