import { Injectable, Module } from '@nestjs/common';
import { A2aClient, A2aModule, InjectA2aClient, jsonRpc } from 'nestjs-acp/a2a';

@Injectable()
export class TravelService {
  constructor(@InjectA2aClient('travel') private readonly travel: A2aClient) {}

  async plan(wish: string): Promise<string> {
    return (await this.travel.sendMessage(wish)).text;
  }
}

@Module({
  imports: [
    A2aModule.register({
      name: 'travel',
      url: process.env.TRAVEL_URL,
      transports: [jsonRpc({ headers: { authorization: `Bearer ${process.env.TRAVEL_TOKEN}` } })],
    }),
  ],
  providers: [TravelService],
})
export class AppModule {}
