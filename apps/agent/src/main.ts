import { launch, readSettings, serve } from '#service';
import { AppModule } from './app.module.js';
import { readArguments, USAGE } from './arguments.js';
import { readModelSettings } from './model/model.settings.js';

await launch(async () => {
  const { stdio, help, variables } = readArguments(process.argv.slice(2));
  if (help) return console.log(USAGE);
  const settings = readSettings('agent', { ...process.env, ...variables }, stdio);
  await serve(AppModule.register(settings, readModelSettings(process.env)), settings);
});
