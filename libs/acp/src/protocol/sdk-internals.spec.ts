import { expect, it } from 'vitest';
import { agentValidators, sessionNotificationSchema } from './sdk-internals.js';
import { parse } from './validation.js';

it("finds the SDK's validator for updates", () => {
  const parse = (update) => sessionNotificationSchema.safeParse({ sessionId: 's', update }).success;
  expect(parse({ sessionUpdate: 'tool_call', toolCallId: 't', title: 'Read' })).toBe(true);
  expect(parse({ sessionUpdate: 'tool_call' })).toBe(false);
});

it("finds the SDK's validator for a request, whose error names the field", () => {
  const prompt = (...blocks) =>
    parse(agentValidators.request('session/prompt'), { sessionId: 's', prompt: blocks, odd: 1 });
  expect(prompt()).toEqual({ sessionId: 's', prompt: [] });
  expect(() => prompt({ type: 'text', text: 7 })).toThrow(/^Invalid params: prompt.0.text: /);
  expect(() => prompt(...Array(1000).fill({ type: 'odd' }))).toThrow(
    /prompt.9.type: Unknown kind$/,
  );
});
