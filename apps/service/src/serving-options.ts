import type { AcpModuleOptions, SessionStore } from 'nestjs-acp';
import type { Settings } from './settings.js';
import { identifyBy } from './sign-in/sign-in.js';

/** How soon an open connection ends once its token has left the tokens file. */
const REVOKE_MS = 5000;

/** How the settings have `AcpModule` serve an agent. */
export function servingOptions(
  { stdio, signIn, origins }: Settings,
  store: SessionStore,
): AcpModuleOptions {
  return {
    websocket: !stdio,
    http: !stdio,
    console: !stdio,
    identify: signIn && identifyBy(signIn),
    allowedOrigins: origins,
    sessions: { store, anonymous: !signIn },
    limits: signIn?.file && { reidentify: REVOKE_MS },
  };
}
