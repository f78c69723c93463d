import { NestFactory } from '@nestjs/core';
import { EchoModule } from './echo.module.js';

async function bootstrap() {
  const app = await NestFactory.create(EchoModule);
  await app.listen(0, '127.0.0.1');
  console.log(await app.getUrl());
}
void bootstrap();
