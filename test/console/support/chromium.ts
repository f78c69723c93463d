import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome'];

export const executablePath =
  process.env.CHROMIUM ||
  (process.env.PATH ?? '')
    .split(delimiter)
    .flatMap((folder) => NAMES.map((name) => join(folder, name)))
    .find((path) => existsSync(path));

/** For `describe.skipIf`. With REQUIRE_CHROMIUM set, as in CI, a missing browser fails the tests. */
export const skipBrowser = !executablePath && !process.env.REQUIRE_CHROMIUM;

/** Vitest's global set-up: says once what the run leaves out. */
export function setup() {
  if (!skipBrowser) return;
  console.warn(
    "Skipping the console's browser tests: no chromium on PATH, and CHROMIUM is not set.",
  );
}
