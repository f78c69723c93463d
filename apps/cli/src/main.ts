#!/usr/bin/env node
import { createRequire } from 'node:module';
import { readArguments, USAGE } from './arguments.js';
import { Exit, report } from './exit.js';

/** The commands are loaded late, so that help and usage errors don't wait for the library. */
async function main(): Promise<number> {
  const given = readArguments(process.argv.slice(2), process.env);
  switch (given.command) {
    case 'chat':
      return (await import('./chat/chat.js')).chat(given);
    case 'connect':
      return (await import('./connect/connect.js')).connect(given);
    case 'migrate':
      return (await import('./migrate.js')).migrate(given.store);
    case 'pull':
      return (await import('./pull.js')).pull(given);
    case 'help':
      console.log(USAGE);
      return Exit.ok;
    case 'version': {
      const load = createRequire(import.meta.url);
      console.log((load('nestjs-acp/package.json') as { version: string }).version);
      return Exit.ok;
    }
  }
}

if (process.argv[2] === 'serve') {
  // It has its own flags, and ends the process itself.
  await (await import('#service')).runHosting(process.argv.slice(3));
} else {
  const code = await main().catch(report);
  // Exits by itself, since `connect` leaves a running turn's connection open to the end.
  const flush = (stream: NodeJS.WriteStream): Promise<unknown> =>
    new Promise((resolve) => stream.on('error', resolve).write('', resolve));
  await Promise.all([flush(process.stdout), flush(process.stderr)]);
  process.exit(code);
}
