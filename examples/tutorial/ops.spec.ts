import { Test } from '@nestjs/testing';
import { simulateReadableStream } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';
import { AcpModule, memoryStore } from 'nestjs-acp';
import { createTestClient } from 'nestjs-acp/testing';
import { expect, it } from 'vitest';
import { OpsModule, ServersService } from './ops.module.js';

/** A model that asks for a restart, and says nothing more. */
function scriptedModel() {
  const call = {
    type: 'tool-call',
    toolCallId: '1',
    toolName: 'restart',
    input: '{"server":"db"}',
  };
  const usage = { inputTokens: {}, outputTokens: {} };
  const finish = (unified: string) => ({ type: 'finish', finishReason: { unified }, usage });
  const steps: any[][] = [[call, finish('tool-calls')], [finish('stop')]];
  return new MockLanguageModelV3({
    doStream: async () => ({ stream: simulateReadableStream({ chunks: steps.shift()! }) }),
  });
}

it.each([
  { allows: true, restarted: ['db'] },
  { allows: false, restarted: [] },
])('restarts only if the user allows it: $allows', async ({ allows, restarted }) => {
  const acp = AcpModule.forRoot({ sessions: { store: memoryStore(), anonymous: true } });
  const app = await Test.createTestingModule({ imports: [acp, OpsModule] })
    .overrideProvider('MODEL')
    .useValue(scriptedModel())
    .compile();
  const client = await createTestClient(app, { permissions: [allows] });

  await client.prompt('Restart the database');

  expect(client.permissionRequests).toHaveLength(1);
  expect(app.get(ServersService).restarted).toEqual(restarted);
  await app.close();
});
