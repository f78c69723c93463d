// The hosting service, and what the agent service shares with it.
export { runHosting } from './hosting/run-hosting.js';
export { launch, serve } from './serve.js';
export { ServiceModule } from './service.module.js';
export { servingOptions } from './serving-options.js';
export { SESSION_STORE } from './session-store.js';
export { SettingError } from './setting-error.js';
export { readSettings, type Settings } from './settings.js';
export type { User } from './sign-in/sign-in.js';
export { checkToken } from './sign-in/tokens.js';
