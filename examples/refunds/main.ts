import { NestFactory } from '@nestjs/core';
import { AppModule } from './app.module.js';

process.env.STORE ??= 'refunds.db';

const app = await NestFactory.create(AppModule);
app.enableShutdownHooks();
// A stand-in for the managers' chat tool.
app.getHttpAdapter().post('/webhook', (request, response) => {
  console.log('A question waits in the inbox.');
  response.end();
});
await app.listen(process.env.PORT ?? 3000, '127.0.0.1');
process.env.WEBHOOK ??= `${await app.getUrl()}/webhook`;
console.log(`The agent is at ${await app.getUrl()}/acp`);
