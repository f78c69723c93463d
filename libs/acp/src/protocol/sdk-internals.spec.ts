import { expect, it } from 'vitest';
import { connectionKey, sessionNotificationSchema } from './sdk-internals.js';
import { agentApp, clientApp } from './sdk.js';

it("finds the SDK's validator for updates", () => {
  const parse = (update) => sessionNotificationSchema.safeParse({ sessionId: 's', update }).success;
  expect(parse({ sessionUpdate: 'tool_call', toolCallId: 't', title: 'Read' })).toBe(true);
  expect(parse({ sessionUpdate: 'tool_call' })).toBe(false);
});

it('tells the connections of one SDK app apart', async () => {
  const keys = [];
  const agent = agentApp().onRequest(
    'logout',
    ({ client }) => void keys.push(connectionKey(client)),
  );
  const [first, second] = [clientApp().connect(agent), clientApp().connect(agent)];
  for (const client of [first, first, second]) await client.agent.request('logout', {});
  expect(keys[0]).toBe(keys[1]);
  expect(keys[0]).not.toBe(keys[2]);
});
