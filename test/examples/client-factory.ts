import { Injectable, Module } from '@nestjs/common';
import { AcpClientFactory, AcpModule, allowAll, localTerminals } from 'nestjs-acp';

@Injectable()
export class JobRunner {
  constructor(private readonly clients: AcpClientFactory) {}

  async run(cwd: string, task: string): Promise<string> {
    const client = await this.clients.create({
      transports: [{ command: 'gemini', args: ['--acp'], cwd }],
      onPermission: allowAll,
      terminals: localTerminals(),
    });
    try {
      const session = await client.newSession({ cwd });
      return (await session.prompt(task)).text;
    } finally {
      await client.close();
    }
  }
}

@Module({ imports: [AcpModule], providers: [JobRunner] })
export class JobsModule {}
