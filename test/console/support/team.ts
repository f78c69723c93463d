import { startService } from '../../apps/support.js';
import { configFile } from '../../hosting/config-file.js';
import { SHELL_AGENT } from '../../hosting/support.js';

/** `nestjs-acp serve` with two agents that run shell lines. The tokens are `a` for ada and `r` for an admin. */
export async function startTeamService(repository?: string) {
  const agents = { coder: { ...SHELL_AGENT, repository }, reviewer: SHELL_AGENT };
  const env = { ACP_TOKENS: 'root:r,ada:a', ACP_ADMINS: 'root' };
  const config = configFile({ workspace: 'work', agents });
  return `http://${(await startService('cli', ['serve', '--config', config], env)).address}/acp`;
}
