import { launch, serve } from '../serve.js';
import { readSettings } from '../settings.js';
import { readArguments, usageOf } from './arguments.js';
import { GatewayModule } from './gateway.module.js';
import { checkPeers } from './peers.js';

/** Starts the gateway, or ends the process with the reason. `program` is its name in the usage. */
export function runGateway(program: string, argv: string[]): Promise<void> {
  return launch(async () => {
    const given = readArguments(program, argv, process.env);
    if (!given) return console.log(usageOf(program));
    const settings = readSettings('gateway', { ...process.env, ...given.variables }, given.stdio);
    checkPeers(settings, given.targets);
    await serve(GatewayModule.register(settings, given.targets), settings);
  });
}
