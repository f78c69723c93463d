// Each expected error goes missing if its type has decayed to `any`.
import { type Acp, AcpModule, type PromptRequest } from 'nestjs-acp';
import { type A2aClient, A2aModule } from 'nestjs-acp/a2a';
import { grpc } from 'nestjs-acp/a2a/grpc';
import { connect } from 'nestjs-acp/browser';
import { hostedAgent } from 'nestjs-acp/gateway';
import { sqliteStore } from 'nestjs-acp/sql';
import { type AcpTestClient, FakeAgent } from 'nestjs-acp/testing';

export async function use(request: PromptRequest, a2a: A2aClient, client: AcpTestClient) {
  AcpModule.forRoot({ sessions: { store: sqliteStore('sessions.db') } });
  A2aModule.register({ name: 'planner', url: 'https://example.com', transports: [grpc()] });
  const blocks: Acp.ContentBlock[] = request.prompt;
  const text: string = (await a2a.sendMessage('hello')).text;
  await client.prompt(blocks);

  // @ts-expect-error
  request.sessionId = 1;
  // @ts-expect-error
  (await a2a.sendMessage(text)).text = 1;
  // @ts-expect-error
  await client.prompt(1);
  // @ts-expect-error
  new FakeAgent().reply(() => 1);
  // @ts-expect-error
  sqliteStore(1);
  // @ts-expect-error
  await connect({ url: 1 });
  // @ts-expect-error
  await hostedAgent({ workspace: 1 });
  // @ts-expect-error
  A2aModule.serve({ path: 1 });
}
