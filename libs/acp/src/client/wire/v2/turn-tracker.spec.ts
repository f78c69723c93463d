import { expect, it, onTestFinished, vi } from 'vitest';
import { afterSign, NO_TURN } from '../../../protocol/running-turn.js';
import { TurnTracker } from './turn-tracker.js';

const said = (text, messageId = 'a', sessionUpdate = 'agent_message_chunk') => ({
  sessionUpdate,
  messageId,
  content: { type: 'text', text },
});
const state = (state, stopReason?) => ({ sessionUpdate: 'state_update', state, stopReason });
const idle = () => state('idle', 'end_turn');
const turn = (words, id, answer) => [
  said(words, id, 'user_message_chunk'),
  state('running'),
  said(answer, `to ${id}`),
  idle(),
];
const ANSWER = 'the answer';
const SLOW = 'wait until the client has stopped holding updates back';

it.each<[string, (own: any[]) => any[]]>([
  ['answered first', (own) => [ANSWER, ...own]],
  ['answered behind its echo', ([echo, ...rest]) => [echo, ANSWER, ...rest]],
  ['answered behind its end', (own) => [...own, ANSWER]],
  ['answered long after its end', (own) => [...own, SLOW, ANSWER]],
  ['with a repeated idle state', (own) => [ANSWER, own[0], state('idle'), ...own.slice(1)]],
  ['behind one with other text', (own) => [...turn('other', 'x', 'theirs'), ANSWER, ...own]],
  ['behind one with the same text', (own) => [...turn('go', 'x', 'theirs'), ...own, ANSWER]],
  ['behind a slow one', (own) => [...turn('other', 'x', 'theirs'), SLOW, ...own, ANSWER]],
  [
    'behind a slow one with the same text',
    (own) => [...turn('go', 'x', 'theirs'), SLOW, ANSWER, ...own],
  ],
  [
    'behind work that the agent began',
    (own) => [state('running'), said('theirs'), idle(), ANSWER, ...own],
  ],
  ['before another', (own) => [...own, ...turn('other', 'x', 'theirs'), ANSWER]],
])('gives a turn its own updates and end when it is %s', async (_name, arrange) => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  let [running, texts] = [NO_TURN, []];
  const isCurrent = () => running.includes('own');
  const tracker = new TurnTracker(({ update }: any) => {
    if (isCurrent()) texts.push(update.content.text);
  });
  const ended = tracker.submit({
    prompt: [{ type: 'text', text: 'go' }],
    isCurrent,
    saw: (type) => (running = afterSign(running, { type, id: 'own', joins: false })),
    retract: () => (texts = []),
  } as any);
  for (const step of arrange(turn('go', 'message', 'ours'))) {
    if (step === ANSWER) tracker.inserted('message');
    else if (step === SLOW) vi.runAllTimers();
    else tracker.receive({ sessionId: 's', update: step });
  }
  expect([texts, (await ended).stopReason]).toEqual([['ours'], 'end_turn']);
});
