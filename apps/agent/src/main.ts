import { parseArgs } from 'node:util';
import { Logger } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AppModule } from './app.module.js';
import { readSettings } from './settings.js';

try {
  const { values } = parseArgs({ options: { stdio: { type: 'boolean', default: false } } });
  const settings = readSettings(process.env, values.stdio);
  const module = AppModule.register(settings);
  if (settings.stdio) {
    (await NestFactory.createApplicationContext(module)).enableShutdownHooks();
  } else {
    const app = await NestFactory.create(module);
    await app.enableShutdownHooks().listen(settings.port, settings.host);
    new Logger('Agent').log(`Listening at ${await app.getUrl()}/acp`);
  }
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exit(1);
}
