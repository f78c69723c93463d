/** A setting that can't be used. Its message names the setting, and quotes no secret. */
export class SettingError extends Error {}
