import { Peer, streamTo } from '../support/peer.js';
import { built, scratchFolder, startProcess } from '../support/process.js';

export const CLI = built('apps/cli/main.js');

/** Whatever the person who runs the tests has set, and their data folder, stay out of it. */
export function isolated(env = {}) {
  const home = scratchFolder();
  const unset = [
    'HOST',
    'ACP_TOKENS',
    'ACP_TOKENS_FILE',
    'ACP_JWT_ISSUER',
    'ACP_JWT_AUDIENCE',
    'ACP_JWT_USER_CLAIM',
    'ACP_JWT_REQUIRE',
    'ACP_JWT_TRUSTED_CLAIMS',
    'ACP_JWKS_URL',
    'ACP_TOKEN',
    'ACP_ADMINS',
    'ACP_ORIGINS',
    'ACP_A2A',
    'ACP_PROTOCOL_VERSIONS',
    'MODEL',
    'MODEL_URL',
    'MODEL_API_KEY',
  ];
  return {
    ...Object.fromEntries(unset.map((name) => [name, undefined])),
    HOME: home,
    XDG_DATA_HOME: home,
    LOCALAPPDATA: home,
    PORT: '0',
    ACP_STORE: 'memory',
    ...env,
  };
}

export function runApp(name, args = [], env = {}, cwd?) {
  return startProcess([built(`apps/${name}/main.js`), ...args], { env: isolated(env), cwd });
}

/** One of the services, listening. */
export async function startService(name, args = [], env = {}, cwd?) {
  const service = runApp(name, args, env, cwd);
  const address = await service.address();
  const open = ({ token, over = 'ws', ...options }: any = {}) => {
    const headers = token && { authorization: `Bearer ${token}` };
    return Peer.open(streamTo(`${over}://${address}/acp`, { headers }), options);
  };
  const stop = (signal: NodeJS.Signals = 'SIGTERM') => (service.child.kill(signal), service.exited);
  const log = () => service.output.stdout + service.output.stderr;
  return { ...service, address, url: `ws://${address}/acp`, open, stop, log };
}

/** The command, with `input` piped in, to its end. */
export async function runCli(args, { input = '', env = {}, cwd }: any = {}) {
  const { child, exited, output, keepStdout } = runApp('cli', args, env, cwd);
  keepStdout();
  child.stdin.end(input);
  return { code: (await exited).code, ...output };
}
