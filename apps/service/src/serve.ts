import { ConsoleLogger, type DynamicModule, Logger } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { NestExpressApplication } from '@nestjs/platform-express';
import { proxyMiddleware } from './proxy.js';
import { SettingError } from './setting-error.js';
import type { Settings } from './settings.js';

/** Leaves a wrong setting to `launch()`, which reports it once and without a stack. */
class ServiceLogger extends ConsoleLogger {
  override error(message: unknown, ...rest: unknown[]): void {
    if (!(message instanceof SettingError)) super.error(message, ...rest);
  }
}

/** Runs a service's `main`. If it can't start, the process ends with the reason. */
export async function launch(main: () => Promise<void>): Promise<void> {
  try {
    await main();
  } catch (error) {
    console.error(error instanceof Error ? error.message : error);
    process.exit(1);
  }
}

/** Starts the application on stdio, or on its port. */
export async function serve(module: DynamicModule, settings: Settings): Promise<void> {
  const { stdio, host, port, protocolVersions, a2a } = settings;
  const options = { abortOnError: false, logger: new ServiceLogger() };
  if (stdio) {
    (await NestFactory.createApplicationContext(module, options)).enableShutdownHooks();
    return;
  }
  const app = await NestFactory.create<NestExpressApplication>(module, options);
  // Only the A2A card reads a proxy's headers, and a forged one misleads only its sender.
  app.set('trust proxy', true);
  await app.use(proxyMiddleware(settings)).enableShutdownHooks().init();
  await app.listen(port, host).catch((error: Error) => {
    throw new SettingError(`HOST and PORT: can't listen on ${host}:${port}. ${error.message}`);
  });
  const url = `${await app.getUrl()}/acp`;
  const logger = new Logger('Service');
  logger.log(`Listening at ${url} and ${url.replace('http', 'ws')}`);
  if (protocolVersions.includes(1)) logger.log(`The console is at ${url}`);
  if (a2a) logger.log(`A2A is at ${await app.getUrl()}/a2a`);
}
