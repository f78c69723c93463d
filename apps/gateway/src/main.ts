import { launch, readSettings, serve } from '#service';
import { AppModule } from './app.module.js';
import { readArguments, USAGE } from './arguments.js';

await launch(async () => {
  const given = readArguments(process.argv.slice(2), process.env);
  if (!given) return console.log(USAGE);
  const settings = readSettings('gateway', process.env, given.stdio);
  await serve(AppModule.register(settings, given.target), settings);
});
