// The module that build.mjs writes, which the server imports as `#console`.

/** The whole page, with its script and styles. */
export const html: string;
/** The content security policy, which allows that script and those styles by their hashes. */
export const policy: string;
