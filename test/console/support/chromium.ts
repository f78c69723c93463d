import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

const onPath = (...names: string[]) =>
  (process.env.PATH ?? '')
    .split(delimiter)
    .flatMap((folder) => names.map((name) => join(folder, name)))
    .find((path) => existsSync(path));

export const executablePath =
  process.env.CHROMIUM || onPath('chromium', 'chromium-browser', 'google-chrome');
export const firefoxPath = process.env.FIREFOX || onPath('firefox-esr', 'firefox');

/** For `describe.skipIf`. With REQUIRE_CHROMIUM set, as in CI, a missing browser fails the tests. */
export const skipBrowser = !executablePath && !process.env.REQUIRE_CHROMIUM;
export const skipFirefox = !firefoxPath && !process.env.REQUIRE_FIREFOX;

/** Vitest's global set-up: says once what the run leaves out. */
export function setup() {
  if (skipBrowser) console.warn('Skipping the browser tests: no chromium on PATH or in CHROMIUM.');
  if (skipFirefox) console.warn('Skipping the Firefox test: no firefox on PATH or in FIREFOX.');
}
