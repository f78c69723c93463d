import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { EchoModule } from './echo.module.js';

async function bootstrap() {
  const app = await NestFactory.create(EchoModule, new FastifyAdapter());
  await app.listen(0, '127.0.0.1');
  console.log(await app.getUrl());
}
void bootstrap();
