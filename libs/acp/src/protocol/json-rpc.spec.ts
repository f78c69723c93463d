import { expect, it } from 'vitest';
import { deferred } from './async.js';
import { JsonRpc, withSignal } from './json-rpc.js';
import { RequestError } from './sdk.js';

function open(work: any = () => {}) {
  const [sent, events] = [[], []];
  const answered = deferred<boolean>();
  const rpc = new JsonRpc(
    { send: (json) => sent.push(JSON.parse(json)) },
    {
      onRequest({ method }) {
        if (method === 'refused') throw RequestError.methodNotFound(method);
        return { ...withSignal(work), answered: answered.resolve };
      },
      onNotification: (...notification) => events.push(notification),
      errorFor: (thrown) =>
        thrown instanceof RequestError ? thrown : RequestError.internalError(),
    },
    RequestError,
  );
  const receive = (message) => rpc.receive({ jsonrpc: '2.0', ...message });
  const call = (params = {}) =>
    rpc.call('m', params, (error: any, result) => events.push(error?.code ?? error ?? result));
  return { rpc, sent, events, receive, call, hasFailed: answered.promise };
}

it.each([
  [{ result: 'yes' }, 'yes'],
  [{ result: 'yes', error: null }, 'yes'],
  [{ result: null, error: { code: 7, message: 'No' } }, 7],
  [{ error: 'No' }, -32600],
  [{ error: { code: '7', message: 'No' } }, -32600],
])('ends a call once, at the answer %j', (answer, outcome) => {
  const { events, receive, call } = open();
  const id = call();
  for (const each of [id + 1, id, id]) receive({ id: each, ...answer });
  expect(events).toEqual([outcome]);
});

it('fails a call that is not JSON, and sends nothing', () => {
  const { sent, events, call } = open();
  call({ size: 1n });
  expect([sent, events]).toEqual([[], [-32602]]);
});

it('cancels only a call that is pending, and still takes its answer', () => {
  const { rpc, sent, events, receive, call } = open();
  const id = call();
  rpc.cancel(id);
  receive({ id, result: 'late' });
  rpc.cancel(id);
  expect(sent.map(({ method }) => method)).toEqual(['m', '$/cancel_request']);
  expect(events).toEqual(['late']);
});

it.each([
  ['a value', () => ({ a: 1 }), { result: { a: 1 } }],
  ['nothing', () => {}, { result: {} }],
  ['what is not JSON', () => 1n, { error: { code: -32603 } }],
  ['an error', () => Promise.reject(new RequestError(7, 'No')), { error: { code: 7 } }],
  [
    'an error that is not JSON',
    () => Promise.reject(new RequestError(7, 'No', 1n)),
    { error: { code: -32603 } },
  ],
])('answers once when the work gives %s', async (_name, work, answer) => {
  const { sent, receive, hasFailed } = open(work);
  receive({ id: 'a', method: 'm' });
  expect(await hasFailed).toBe('error' in answer);
  expect(sent).toMatchObject([{ id: 'a', ...answer }]);
});

it('refuses at once what its handler refuses, and an id that is in use', () => {
  const { sent, receive } = open();
  for (const method of ['refused', 'm', 'm']) receive({ id: 0, method });
  expect(sent.map(({ error }) => error.code)).toEqual([-32601, -32600]);
});

it('aborts the request that a cancel names, and all of them at the close', () => {
  const signals = [];
  const { rpc, events, receive, call } = open((signal) => signals.push(signal));
  for (const id of [1, 2]) receive({ id, method: 'm' });
  for (const params of [{ requestId: 1 }, { requestId: '2' }, null])
    receive({ method: '$/cancel_request', params });
  expect(signals.map(({ reason }) => reason?.code)).toEqual([-32800, undefined]);

  const closed = new Error('closed');
  call();
  rpc.close(closed);
  call();
  expect([signals[1].reason, ...events]).toEqual([closed, closed, closed]);
});
