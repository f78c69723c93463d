import { a2aAgent, A2aClient, jsonRpc, rest } from 'nestjs-acp/a2a';

const client = await A2aClient.builder(String(process.env.A2A_URL))
  .withTransport(jsonRpc())
  .withTransport(rest())
  .build();
await a2aAgent(client).run();
await client.close();
