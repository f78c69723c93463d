import {
  accessSync,
  closeSync,
  constants,
  existsSync,
  openSync,
  readdirSync,
  readSync,
  statSync,
} from 'node:fs';
import { basename, delimiter, dirname, isAbsolute, join, resolve } from 'node:path';
import { attempt } from '#internal';
import { foldersAbove, follow, valueOf } from './paths.js';

/** `/usr/src`, where containers keep the application, is not among them. */
const IN_USR = /^(s?bin|lib(32|64|x32|exec)?|share|include|local)$/;
const IN_ROOT = /^(s?bin|lib(32|64|x32)?)$/;

/** `/etc` also holds the host's secrets, so only what programs need of it is named. */
const IN_ETC = new RegExp(
  `^(${[
    'alternatives|ld\\.so\\..*|ld-musl.*|passwd|group|localtime|timezone|os-release|debian_version',
    'hosts|host\\.conf|resolv\\.conf|nsswitch\\.conf|gai\\.conf|services|protocols|networks',
    'ca-certificates(\\.conf)?|crypto-policies|profile|bash\\.bashrc|bashrc|shells|inputrc|terminfo',
    'locale\\.(alias|conf)|mime\\.types|magic|fonts|java.*|python[\\d.]*|perl',
  ].join('|')})$`,
);
const CERTIFICATES = [
  'ssl/certs',
  'ssl/cert.pem',
  'ssl/openssl.cnf',
  'pki/ca-trust',
  'pki/tls/certs',
  'pki/tls/cert.pem',
  'pki/tls/openssl.cnf',
];

/** The basic variables that name files. */
const FILE_VARIABLES = [
  'SSL_CERT_FILE',
  'SSL_CERT_DIR',
  'NODE_EXTRA_CA_CERTS',
  'CURL_CA_BUNDLE',
  'REQUESTS_CA_BUNDLE',
];

/** The operating system's programs, libraries and certificates. */
export function systemFiles(): string[] {
  return [
    ...entriesOf('/', IN_ROOT),
    ...entriesOf('/usr', IN_USR),
    ...entriesOf('/etc', IN_ETC),
    ...CERTIFICATES.map((path) => join('/etc', path)),
    ...FILE_VARIABLES.map((name) => process.env[name] ?? '').filter(isAbsolute),
    '/nix/store',
  ];
}

/** A program with its interpreter and packages, and the files that its arguments name. */
export function agentFiles(program: string, args: readonly string[]): string[] {
  const named = args.map(valueOf).filter((path) => isAbsolute(path) && existsSync(path));
  const wrapped = wrappedBy(follow(program).real);
  const programs = [program, ...wrapped].flatMap((path) => [path, ...interpretersOf(path)]);
  return [
    ...[...programs, process.execPath].flatMap(installationOf),
    ...[program, ...wrapped, ...named].flatMap((path) => [path, ...packagesOf(follow(path).real)]),
  ];
}

/** The path of a program that can be run, given as a path or as a name on `searchPath`. */
export function findProgram(
  command: string,
  searchPath = process.env.PATH ?? '',
): string | undefined {
  const folders = command.includes('/') ? ['.'] : searchPath.split(delimiter);
  const canRun = (path: string): boolean => {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  };
  return folders
    .map((folder) => resolve(folder, command))
    .find((path) => attempt(() => canRun(path), false));
}

/** A program in a `bin` folder, as of nvm, conda or a virtual environment, needs the `lib` beside it. */
function installationOf(program: string): string[] {
  return [program, follow(program).real].flatMap((path) => {
    const folder = dirname(path);
    if (basename(folder) !== 'bin') return [path];
    return [path, ...entriesOf(dirname(folder), /^(bin|lib(64|exec)?|pyvenv\.cfg)$/)];
  });
}

/** Where Node looks for what a script imports. The folder of the script may hold anything. */
function packagesOf(path: string): string[] {
  const isScript = /\.[cm]?[jt]s$/.test(path) || /\bnode\b/.test(firstLineOf(path));
  if (!isScript && !existsSync(join(path, 'package.json')) && !path.includes('/node_modules/'))
    return [];
  const folders = foldersAbove(path);
  const manifest = folders.map((folder) => join(folder, 'package.json')).find(existsSync);
  return [
    ...folders.map((folder) => join(folder, 'node_modules')),
    // pnpm links each package to its dependencies, which lie beside it in one of these.
    ...folders.filter((folder) => /\/(\.pnpm|v\d+\/links)$/.test(folder)),
    ...(manifest ? [manifest] : []),
  ];
}

/** The programs that a script's first line names: `/usr/bin/env` and `node`, for instance. */
function interpretersOf(script: string): string[] {
  const words = firstLineOf(script).match(/\S+/g) ?? [];
  return words.flatMap((word) => findProgram(word) ?? []);
}

/** What one of pnpm's shell scripts runs. It installs those where npm makes links. */
function wrappedBy(script: string): string[] {
  const paths = startOf(script).matchAll(/"\$basedir\w*\/([^"$]+)"/g);
  return Array.from(paths, ([, path = '']) => resolve(dirname(script), path)).filter(existsSync);
}

/** What follows the `#!` of a script. */
function firstLineOf(path: string): string {
  return /^#!(.*)/.exec(startOf(path))?.[1] ?? '';
}

function startOf(path: string): string {
  return attempt(() => {
    if (!statSync(path).isFile()) return '';
    const [file, start] = [openSync(path, 'r'), Buffer.alloc(16_384)];
    const length = attempt(() => readSync(file, start), 0);
    closeSync(file);
    return start.toString('utf8', 0, length);
  }, '');
}

function entriesOf(folder: string, names: RegExp): string[] {
  const entries = attempt(() => readdirSync(folder), []);
  return entries.filter((name) => names.test(name)).map((name) => join(folder, name));
}
