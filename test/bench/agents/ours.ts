// A decorated provider with one guard, and default options.
import { Injectable, Module, UseGuards } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AcpAgent, AcpModule, Prompt } from 'nestjs-acp';
import { answerTo, CHUNK, chunksIn } from './work.js';

const [transport, path] = process.argv.slice(2);
const sessions = path && { store: (await import('nestjs-acp/sql')).sqliteStore(path) };

@Injectable()
class BanGuard {
  canActivate(context) {
    return context.switchToHttp().getRequest().headers['x-banned'] === undefined;
  }
}

@AcpAgent({ name: 'bench' })
@UseGuards(BanGuard)
class BenchAgent {
  @Prompt()
  async prompt(_request, turn) {
    const count = chunksIn(turn.text);
    for (let i = 0; i < count && !turn.isCancelled; i++) await turn.sendMessage(CHUNK);
    return count > 0 ? undefined : answerTo(turn.text);
  }
}

const protocolVersions = transport === 'stdio-v2' ? ([1, 2] as const) : undefined;
const options = {
  stdio: transport !== 'ws',
  websocket: transport === 'ws',
  sessions,
  protocolVersions,
};

@Module({ imports: [AcpModule.forRoot(options)], providers: [BenchAgent] })
class AppModule {}

if (options.stdio) {
  await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
} else {
  const app = await NestFactory.create(AppModule, { logger: ['error'] });
  await app.listen(0, '127.0.0.1');
  process.send({ port: app.getHttpServer().address().port });
}
