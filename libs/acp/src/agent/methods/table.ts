import { SET_TITLE } from '../definition/handlers.js';
import { authenticate, logout } from './auth.js';
import { cancel, closeSession, deleteSession } from './closing.js';
import { forkSession, newSession } from './creating.js';
import { initialize } from './initialize.js';
import { listSessions } from './listing.js';
import { prompt } from './prompt.js';
import { setTitle } from './renaming.js';
import { loadSession, resumeSession } from './reopening.js';
import { setConfigOption, setMode } from './settings.js';

/** What an agent serves, with any backend and to any caller. Each wire adapts these to its messages. */
export const METHODS = {
  initialize,
  authenticate,
  logout,
  'session/new': newSession,
  'session/load': loadSession,
  'session/resume': resumeSession,
  'session/fork': forkSession,
  'session/list': listSessions,
  'session/close': closeSession,
  'session/delete': deleteSession,
  'session/set_mode': setMode,
  'session/set_config_option': setConfigOption,
  [SET_TITLE]: setTitle,
  'session/prompt': prompt,
  'session/cancel': cancel,
};
