import { launch, serve } from '../serve.js';
import { readSettings } from '../settings.js';
import { readArguments, USAGE } from './arguments.js';
import { GatewayModule } from './gateway.module.js';
import { checkWhoMayEnter } from './hosting.js';
import { checkPeers } from './peers.js';

/** Starts the gateway, or ends the process with the reason. */
export function runGateway(argv: string[]): Promise<void> {
  return launch(async () => {
    const given = readArguments(argv, process.env);
    if (!given) return console.log(USAGE);
    const settings = readSettings('gateway', { ...process.env, ...given.variables }, given.stdio);
    checkWhoMayEnter(settings, given.targets);
    checkPeers(settings, given.targets);
    await serve(GatewayModule.register(settings, given.targets), settings);
  });
}
