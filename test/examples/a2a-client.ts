import { A2aClient, jsonRpc, rest } from 'nestjs-acp/a2a';

export async function ask(url: string, question: string): Promise<string> {
  const client = await A2aClient.builder(url)
    .withTransport(jsonRpc())
    .withTransport(rest())
    .addConsumer((event, card) => console.log(card.name, event.kind, event.text))
    .streamingErrorHandler((error) => console.error(error.message))
    .clientConfig({ historyLength: 10 })
    .build();
  try {
    const { state, text } = await client.sendMessage(question);
    if (state !== 'completed') throw new Error(`The task is ${state}: ${text}`);
    return text;
  } finally {
    await client.close();
  }
}
