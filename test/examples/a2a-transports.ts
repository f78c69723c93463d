import { A2aClient, jsonRpc } from 'nestjs-acp/a2a';
import { grpc } from 'nestjs-acp/a2a/grpc';

export function connect(url: string, getToken: () => Promise<string>): Promise<A2aClient> {
  const headers = async () => ({ authorization: `Bearer ${await getToken()}` });
  return A2aClient.builder(url)
    .withTransport(grpc({ headers, channelOptions: { 'grpc.keepalive_time_ms': 60_000 } }))
    .withTransport(jsonRpc({ headers }))
    .clientConfig({ useClientPreference: true })
    .build();
}
