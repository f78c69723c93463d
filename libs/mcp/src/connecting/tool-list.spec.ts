import { expect, it } from 'vitest';
import { readEntries } from './tool-list.js';

const read = (fields) => readEntries([{ name: 'a', ...fields }]).tools[0];

it.each([undefined, null, {}, { type: ['object', 'null'] }, { properties: [], required: null }])(
  'takes the input schema %j as that of an object',
  (inputSchema) => expect(read({ inputSchema }).inputSchema).toStrictEqual({ type: 'object' }),
);

it("keeps a schema's other keywords", () => {
  const inputSchema = { oneOf: [{ required: ['a'] }], properties: { a: {} }, required: ['a'] };
  expect(read({ inputSchema }).inputSchema).toEqual({ ...inputSchema, type: 'object' });
});

it('ignores optional fields that are malformed', () => {
  const odd = { title: 1, description: null, annotations: null, icons: 'x', outputSchema: 0 };
  expect(read(odd)).toEqual({ name: 'a', inputSchema: { type: 'object' }, isReadOnly: false });
});

it('leaves out only what cannot be called, and a second tool of one name', () => {
  const entries = [
    null,
    { name: 'a', title: 'First' },
    { name: 'b', inputSchema: { type: 'array' } },
    { name: 'a' },
  ];
  expect(readEntries(entries)).toMatchObject({
    tools: [{ title: 'First' }],
    unusable: [undefined, 'b'],
  });
});

it.each([
  [{ readOnlyHint: true }, true],
  [{ readOnlyHint: true, destructiveHint: false }, true],
  [{ readOnlyHint: true, destructiveHint: true }, false],
  [{ readOnlyHint: 'false' }, false],
  [{ destructiveHint: false }, false],
])('takes %j as read-only: %s', (annotations, isReadOnly) => {
  expect(read({ annotations }).isReadOnly).toBe(isReadOnly);
});
