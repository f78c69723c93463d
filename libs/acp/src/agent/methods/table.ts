import { authenticate, logout } from './auth.js';
import { cancel, closeSession, deleteSession, disconnect } from './closing.js';
import { initialize } from './initialize.js';
import {
  forkSession,
  listSessions,
  loadSession,
  newSession,
  resumeSession,
} from './local-sessions.js';
import type { Method } from './method.js';
import { prompt } from './prompt.js';
import { setConfigOption, setMode } from './settings.js';

/** The protocol's methods, without a store. */
export const METHODS: ReadonlyMap<string, Method> = new Map<string, Method>([
  ['initialize', initialize],
  ['authenticate', authenticate],
  ['logout', logout],
  ['session/new', newSession],
  ['session/load', loadSession],
  ['session/resume', resumeSession],
  ['session/fork', forkSession],
  ['session/list', listSessions],
  ['session/close', closeSession],
  ['session/delete', deleteSession],
  ['session/set_mode', setMode],
  ['session/set_config_option', setConfigOption],
  ['session/prompt', prompt],
  ['session/cancel', cancel],
  ['disconnect', disconnect],
]);
