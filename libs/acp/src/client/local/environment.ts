/** What a child process may see of this one's environment. */
export interface EnvironmentOptions {
  /** Variables beyond the basic ones. `undefined` takes one away. */
  env?: Readonly<Record<string, string | undefined>>;
  /** Passes on this process's whole environment, with its secrets. Default: `false`. */
  inheritEnv?: boolean;
}

/** Begins the name of the variable that marks a process tree. Nested trees keep the outer marks. */
export const TREE_MARK = 'NESTJS_ACP_TREE_';

const BASIC = [
  'PATH|HOME|USER|LOGNAME|SHELL|TERM|COLORTERM|NO_COLOR|TMPDIR|TMP|TEMP|TZ|LANG|LANGUAGE|LC_\\w+',
  'XDG_(CONFIG|CACHE|DATA|STATE)_HOME|XDG_(CONFIG|DATA)_DIRS|XDG_RUNTIME_DIR',
  '(HTTP|HTTPS|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(CURL|REQUESTS)_CA_BUNDLE',
  // Programs on Windows don't start without these.
  'SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PATHEXT|USER(NAME|PROFILE)|HOME(DRIVE|PATH)|(LOCAL)?APPDATA',
  'PROGRAM(DATA|FILES|FILES\\(X86\\))|PROCESSOR_ARCHITECTURE',
  `${TREE_MARK}\\w+`,
];
const IS_BASIC = new RegExp(`^(${BASIC.join('|')})$`, 'i');

/** The basic variables and the given ones: an agent with a shell can read all that it is given. */
export function childEnvironment({ env, inheritEnv }: EnvironmentOptions): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(
    ([name]) => inheritEnv || IS_BASIC.test(name),
  );
  return { ...Object.fromEntries(inherited), ...env };
}
