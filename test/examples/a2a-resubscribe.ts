import { type A2aClient, type A2aResult, A2aStreamError } from 'nestjs-acp/a2a';

export async function sendWithRetry(client: A2aClient, text: string): Promise<A2aResult> {
  try {
    return await client.sendMessage(text);
  } catch (error) {
    if (error instanceof A2aStreamError && error.task) return client.resubscribe(error.task.id);
    throw error;
  }
}
