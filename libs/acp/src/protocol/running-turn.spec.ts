import { expect, it } from 'vitest';
import { afterSign, NO_TURN, promptIn, type TurnSign } from './running-turn.js';

const begins = (id): TurnSign => ({ type: 'prompt', id, joins: false });
const joins = (id): TurnSign => ({ type: 'prompt', id, joins: true });
const work = (id): TurnSign => ({ type: 'work', id });
const end = (id?): TurnSign => ({ type: 'end', id });
const reopened = (id?): TurnSign => ({ type: 'reopened', id });

it.each([
  ['a prompt begins a turn', [begins('a')], ['a']],
  [
    'each block of a prompt names it',
    [begins('a'), joins('b'), joins('b'), begins('a')],
    ['a', 'b'],
  ],
  [
    'the next prompt ends a turn whose end was not told',
    [begins('a'), joins('b'), begins('c')],
    ['c'],
  ],
  ['a follow-up that finds no turn begins one', [begins('a'), end(), joins('b')], ['b']],
  ['work between turns is for the unanswered prompt', [work('own')], ['own']],
  ["work in another's turn is not", [begins('a'), work('own')], ['a']],
  ["work behind another's turn is", [begins('a'), end('a'), work('own')], ['own']],
  ["a follow-up's answer ends the turn that took it", [begins('a'), joins('b'), end('b')], []],
  ['a late end leaves the next turn alone', [begins('a'), begins('b'), end('a')], ['b']],
  [
    'a turn keeps its follow-ups over a reconnect',
    [begins('a'), joins('b'), reopened('a')],
    ['a', 'b'],
  ],
  ['another turn may be running by then', [begins('a'), reopened('b')], ['b']],
  ['or none', [begins('a'), reopened()], []],
])('%s', (_name, signs, running) => {
  expect(signs.reduce(afterSign, NO_TURN)).toEqual(running);
});

const [TURN, JOINED] = ['nestjs-acp/turn', 'nestjs-acp/joined'];
const user = { sessionUpdate: 'user_message_chunk' };

it.each([
  [{ update: user, _meta: { [TURN]: 'a' } }, begins('a')],
  [{ update: user, _meta: { [TURN]: 'b', [JOINED]: 'a' } }, joins('b')],
  [{ update: { ...user, _meta: { [TURN]: 'a' } } }, begins('a')],
  [{ update: user, _meta: { [TURN]: 7 } }, undefined],
  [{ update: user, _meta: null }, undefined],
  [{ update: { sessionUpdate: 'agent_message_chunk' }, _meta: { [TURN]: 'a' } }, undefined],
])('reads the prompt in %j', (notification, sign) => {
  expect(promptIn(notification)).toEqual(sign);
});
