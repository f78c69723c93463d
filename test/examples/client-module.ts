import { Injectable, Module } from '@nestjs/common';
import { AcpClient, AcpModule, allowKinds, InjectAcpClient, localFiles } from 'nestjs-acp';

@Injectable()
export class ReviewService {
  constructor(@InjectAcpClient('coder') private readonly coder: AcpClient) {}

  async review(cwd: string): Promise<string> {
    const session = await this.coder.newSession({ cwd });
    try {
      return (await session.prompt('Review the last commit')).text;
    } finally {
      await session.close();
    }
  }
}

@Module({
  imports: [
    AcpModule.registerClient({
      name: 'coder',
      transports: [
        { command: 'gemini', args: ['--acp'], env: { GEMINI_API_KEY: process.env.GEMINI_API_KEY } },
      ],
      auth: 'gemini-api-key',
      onPermission: allowKinds('read', 'search'),
      files: localFiles({ missing: 'empty' }),
    }),
  ],
  providers: [ReviewService],
})
export class ReviewModule {}
