import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';

/** The version in the package.json nearest to the main script; editors start agents in any folder. */
export function appVersion(): string {
  // Webpack would replace an imported one.
  const { createRequire } = process.getBuiltinModule('node:module');
  try {
    const [, main = ''] = process.argv;
    const script = createRequire(main).resolve(main);
    for (let folder = dirname(script); folder !== dirname(folder); folder = dirname(folder)) {
      const path = join(folder, 'package.json');
      if (!existsSync(path)) continue;
      const { version } = createRequire(path)(path) as { version?: unknown };
      if (typeof version === 'string') return version;
    }
  } catch {
    // There is no main script, as under `node -e`.
  }
  return 'unknown';
}
