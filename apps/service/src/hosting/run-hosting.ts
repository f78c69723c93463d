import { launch, serve } from '../serve.js';
import { readSettings } from '../settings.js';
import { readArguments, USAGE } from './arguments.js';
import { HostingModule } from './hosting.module.js';
import { checkWhoMayEnter } from './host-agents.js';
import { checkPeers } from './peers.js';

/** Starts `nestjs-acp serve`, or ends the process with the reason. */
export function runHosting(argv: string[]): Promise<void> {
  return launch(async () => {
    const given = readArguments(argv, process.env);
    if (!given) return console.log(USAGE);
    const settings = readSettings('gateway', { ...process.env, ...given.variables }, given.stdio);
    checkWhoMayEnter(settings, given.targets);
    checkPeers(settings, given.targets);
    await serve(HostingModule.register(settings, given.targets), settings);
  });
}
