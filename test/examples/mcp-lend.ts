import { tool } from 'ai';
import type { AcpClient } from 'nestjs-acp';
import { z } from 'zod';

export async function investigate(client: AcpClient, orders: Map<string, object>) {
  const session = await client.newSession({
    cwd: process.cwd(),
    tools: {
      lookup: {
        description: 'Finds an order by its number.',
        inputSchema: z.object({ key: z.string() }),
        execute: ({ key }) => orders.get(key) ?? 'There is no such order.',
      },
      count: tool({ inputSchema: z.object({}), execute: () => orders.size }),
    },
  });
  try {
    return (await session.prompt('Why is order 42 late?')).text;
  } finally {
    await session.close();
  }
}
