import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { readJson, root } from '../manifest.js';

// `npm run` puts this checkout's programs on PATH, and names its folder in npm's variables.
const env = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^(npm_(package|lifecycle|config_local_prefix)|VITEST|NODE_PATH)/.test(name),
    ),
  ),
  PATH: process.env.PATH.split(delimiter)
    .filter((folder) => !folder.endsWith(join('node_modules', '.bin')))
    .join(delimiter),
  NO_COLOR: '1',
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
};

/** A user's project, outside the checkout. */
export class Folder {
  constructor(readonly path: string) {
    mkdirSync(path, { recursive: true });
  }

  /** Gives the command's stdout. If it fails, the error has all of its output. */
  run(command: string, args: string[], options: { input?: string; env?: object } = {}) {
    return new Promise<string>((resolve, reject) => {
      const settings = { cwd: this.path, env: { ...env, ...options.env }, maxBuffer: Infinity };
      execFile(command, args, settings, (error, stdout) =>
        error ? reject(new Error(`${error.message}\n${stdout}`)) : resolve(stdout),
      ).stdin.end(options.input);
    });
  }

  node(...args: string[]) {
    return this.run(process.execPath, args);
  }

  npm(...args: string[]) {
    return this.run('npm', args);
  }

  /** Runs an installed program. */
  bin(name: string, args: string[], options?) {
    return this.run(join(this.path, 'node_modules/.bin', name), args, options);
  }

  write(path: string, content: string | object) {
    mkdirSync(dirname(join(this.path, path)), { recursive: true });
    const text = typeof content === 'string' ? content : JSON.stringify(content, null, 2);
    writeFileSync(join(this.path, path), text);
  }

  /** Copies a file or a folder from the checkout. */
  copy(from: string, to: string) {
    cpSync(join(root, from), join(this.path, to), { recursive: true });
  }

  has(name: string) {
    return existsSync(join(this.path, 'node_modules', name));
  }

  versionOf(name: string): string {
    return readJson(this.path, 'node_modules', name, 'package.json').version;
  }
}
