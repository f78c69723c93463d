import type { Writable } from 'node:stream';
import type { A2aClient, A2aState } from 'nestjs-acp/a2a';

export async function describePhoto(
  client: A2aClient,
  photo: Buffer,
  out: Writable,
): Promise<A2aState> {
  const call = client.sendMessage(
    ['What is in this photo?', { raw: photo, mediaType: 'image/png', filename: 'photo.png' }],
    { signal: AbortSignal.timeout(120_000) },
  );
  for await (const event of call) out.write(event.text);
  return (await call).state;
}
