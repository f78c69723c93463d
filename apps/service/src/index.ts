// What the agent service and the gateway share.
export { ServiceModule } from './service.module.js';
export { launch, serve } from './serve.js';
export { checkToken, readSettings, SettingError, type Settings } from './settings.js';
export { servingOptions } from './serving-options.js';
export { SESSION_STORE } from './session-store.js';
export type { User } from './tokens.js';
export { abridged, NO_ANSWER } from './unanswered.js';
