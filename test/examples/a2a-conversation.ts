import type { A2aClient } from 'nestjs-acp/a2a';

export async function converse(
  client: A2aClient,
  request: string,
  askUser: (question: string) => Promise<string>,
): Promise<string> {
  let result = await client.sendMessage(request);
  while (result.state === 'input-required') {
    const { taskId, contextId } = result;
    result = await client.sendMessage(await askUser(result.text), { taskId, contextId });
  }
  return result.text;
}
