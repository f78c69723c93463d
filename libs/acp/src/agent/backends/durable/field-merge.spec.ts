import { expect, it } from 'vitest';
import { mergedField } from './field-merge.js';

/** What the field is after the merge. */
function merged(name, base, ours, theirs, keepsOurs = true) {
  const [b, o, t] = [base, ours, theirs].map((it) => JSON.stringify(it));
  const state = JSON.parse(o);
  const json = mergedField(name, { base: b, ours: o, theirs: t, keepsOurs }, state);
  return json === undefined ? state : JSON.parse(json);
}

it.each([
  ['different keys', {}, { a: 1 }, { b: 2 }, { a: 1, b: 2 }],
  ['a deletion beside a change', { a: 1, b: 1 }, { a: 2, b: 1 }, { a: 1 }, { a: 2 }],
  ['our deletion', { a: 1 }, {}, { a: 1, b: 2 }, { b: 2 }],
  ['one key, whose value stays whole', {}, { a: { x: 1 } }, { a: { y: 2 } }, { a: { x: 1 } }],
  ['a state that is no object', [1], [1], [1, 2], [1, 2]],
])('merges the state: %s', (_, base, ours, theirs, expected) => {
  expect(merged('state', base, ours, theirs)).toEqual(expected);
});

it('lets the later change to one key stand', () => {
  expect(merged('state', { a: 0 }, { a: 1, b: 1 }, { a: 2 }, false)).toEqual({ a: 2, b: 1 });
});

it('takes __proto__ as a key like any other', () => {
  const state = merged('state', {}, {}, JSON.parse('{"__proto__":{"isAdmin":true}}'));
  expect([state.isAdmin, Object.keys(state)]).toEqual([undefined, ['__proto__']]);
});

it('merges the mode and each config option apart', () => {
  const settings = (mode, size, speed) => ({
    modes: { currentModeId: mode },
    configOptions: [
      { id: 'size', currentValue: size },
      { id: 'speed', currentValue: speed },
    ],
  });
  expect(
    merged('settings', settings('ask', 1, 1), settings('ask', 2, 1), settings('auto', 1, 3)),
  ).toEqual(settings('auto', 2, 3));
});

it('keeps a workspace whole', () => {
  const [base, ours] = [
    { cwd: '/a', more: [] },
    { cwd: '/b', more: [] },
  ];
  expect(merged('workspace', base, ours, { cwd: '/a', more: ['/x'] })).toEqual(ours);
});
