import { expect, it } from 'vitest';
import { PromptLine } from './prompt-line.js';

it('lets a prompt go when all before it have left, in whichever order they leave', async () => {
  const line = new PromptLine();
  const [first, second, third] = [line.join(), line.join(), line.join()];
  const hasGone = () => Promise.race([third.ahead, Promise.resolve('waits')]);
  expect(first.ahead).toBeUndefined();
  second.leave();
  second.leave();
  expect(await hasGone()).toBe('waits');
  first.leave();
  expect(await hasGone()).toBeUndefined();
});

it('knows of a follow-up only while it waits', () => {
  const line = new PromptLine();
  const [turn, followUp] = [line.join(), line.join()];
  const seen = [line.hasFollowUps];
  followUp.waitAsFollowUp();
  seen.push(line.hasFollowUps);
  turn.leave();
  expect([...seen, line.hasFollowUps]).toEqual([false, true, false]);
});
