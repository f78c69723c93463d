import { parseArgs } from 'node:util';
import { launch, readSettings, serve } from '#service';
import { AppModule } from './app.module.js';
import { readModelSettings } from './model/model.settings.js';

await launch(() => {
  const { values } = parseArgs({ options: { stdio: { type: 'boolean', default: false } } });
  const settings = readSettings('agent', process.env, values.stdio);
  return serve(AppModule.register(settings, readModelSettings(process.env)), settings);
});
