import { Module } from '@nestjs/common';
import { AcpModule, memoryStore } from 'nestjs-acp';
import { hostedAgent } from 'nestjs-acp/gateway';

interface User {
  id: string;
  geminiKey: string;
}

@Module({
  imports: [
    AcpModule.forRootAsync({
      useFactory: async () => ({
        websocket: true,
        sessions: { store: memoryStore() },
        agents: {
          coder: await hostedAgent({
            workspace: 'work',
            command: 'gemini',
            args: ['--acp'],
            keys: (user: User) => ({ GEMINI_API_KEY: user.geminiKey }),
            auth: 'gemini-api-key',
          }),
        },
      }),
    }),
  ],
})
export class AppModule {}
