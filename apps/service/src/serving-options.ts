import type { AcpModuleOptions, SessionStore } from 'nestjs-acp';
import type { Settings } from './settings.js';
import { identifyByToken } from './tokens.js';

/** How the settings have `AcpModule` serve an agent. */
export function servingOptions(
  { stdio, tokens, origins }: Settings,
  store: SessionStore,
): AcpModuleOptions {
  return {
    websocket: !stdio,
    http: !stdio,
    console: !stdio,
    identify: tokens.size > 0 ? identifyByToken(tokens) : undefined,
    allowedOrigins: origins,
    sessions: { store, anonymous: tokens.size === 0 },
  };
}
