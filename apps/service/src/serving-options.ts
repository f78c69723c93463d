import type { AcpModuleOptions } from 'nestjs-acp';
import type { SessionStorage } from './session-storage.js';
import type { Settings } from './settings.js';
import { identifyByToken } from './tokens.js';

/** How the settings have `AcpModule` serve an agent. */
export function servingOptions(
  { stdio, tokens, origins }: Settings,
  { store }: SessionStorage,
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
