import { Module } from '@nestjs/common';
import { AcpModule } from 'nestjs-acp';
import { a2aAgent, type A2aClient, A2aModule, getA2aClientToken, jsonRpc } from 'nestjs-acp/a2a';

@Module({
  imports: [
    A2aModule.register({ url: process.env.TRAVEL_URL, transports: [jsonRpc()] }),
    AcpModule.forRootAsync({
      inject: [getA2aClientToken()],
      useFactory: (client: A2aClient) => ({
        websocket: true,
        agents: { travel: a2aAgent(client) },
      }),
    }),
  ],
})
export class AppModule {}
