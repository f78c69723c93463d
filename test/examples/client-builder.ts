import { AcpClient } from 'nestjs-acp';

export async function ask(url: string, question: string, print: (text: string) => void) {
  const client = await AcpClient.builder()
    .withTransport({ url })
    .withTransport({ command: 'gemini', args: ['--acp'] })
    .build();
  try {
    const session = await client.newSession({ cwd: process.cwd() });
    const turn = session.prompt(question, { signal: AbortSignal.timeout(60_000) });
    for await (const update of turn) {
      if (update.sessionUpdate === 'agent_message_chunk' && update.content.type === 'text') {
        print(update.content.text);
      }
    }
    return (await turn).stopReason;
  } finally {
    await client.close();
  }
}
