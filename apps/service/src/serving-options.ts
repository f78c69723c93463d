import type { AcpModuleOptions, SessionStore } from 'nestjs-acp';
import type { Settings } from './settings.js';
import { identifyBy } from './sign-in/sign-in.js';

/** How soon an open connection ends once its token has left the tokens file. */
const REVOKE_MS = 5000;

/** How the settings have `AcpModule` serve an agent. */
export function servingOptions(
  { stdio, signIn, origins, protocolVersions }: Settings,
  store: SessionStore,
): AcpModuleOptions {
  return {
    websocket: !stdio,
    http: !stdio,
    console: !stdio && protocolVersions.includes(1),
    protocolVersions,
    identify: signIn && identifyBy(signIn),
    allowedOrigins: origins,
    sessions: { store, anonymous: !signIn },
    limits: signIn?.file && { reidentify: REVOKE_MS },
  };
}
