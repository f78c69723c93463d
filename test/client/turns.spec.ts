import { allowAll, allowKinds, rejectAll } from 'nestjs-acp';
import { firstValueFrom, lastValueFrom, map, toArray } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  ask,
  cwd,
  gate,
  KINDS,
  never,
  open,
  OPTIONS,
  script,
  selected,
  textOf,
} from './support.js';

const tool = (fields, sessionUpdate = 'tool_call') => ['update', { sessionUpdate, ...fields }];
const plan = (status) => [{ content: 'Read', priority: 'high', status }];
const tick = () => new Promise(setImmediate);

describe.each(KINDS)('a turn over %s', (kind) => {
  it('adds up text, tool calls and the plan', async () => {
    const { session } = await open(kind);
    const result = await session.prompt(
      script(
        ['think', 'Hm'],
        ['say', 'One, '],
        ['update', { sessionUpdate: 'plan', entries: plan('pending') }],
        tool({ toolCallId: 'a', title: 'Read', kind: 'read' }),
        tool(
          { toolCallId: 'a', status: 'completed', title: null, rawOutput: 1 },
          'tool_call_update',
        ),
        ['update', { sessionUpdate: 'plan', entries: plan('completed') }],
        ['say', 'two'],
        ['stop', 'max_tokens'],
      ),
    );
    expect(result).toMatchObject({
      text: 'One, two',
      stopReason: 'max_tokens',
      toolCalls: [
        { toolCallId: 'a', title: 'Read', kind: 'read', status: 'completed', rawOutput: 1 },
      ],
      plan: plan('completed'),
    });
  });

  it('can be iterated, observed and awaited at once', async () => {
    const { session } = await open(kind);
    const everything = lastValueFrom(session.updates$.pipe(map(textOf), toArray()));
    const turn = session.prompt(script(['count', 3]));
    const observed = lastValueFrom(turn.updates$.pipe(map(textOf), toArray()));
    const iterated = [];
    for await (const update of turn) iterated.push(textOf(update));
    expect(turn).toBeInstanceOf(Promise);
    expect([iterated, await observed]).toEqual([
      ['0 ', '1 ', '2 '],
      ['0 ', '1 ', '2 '],
    ]);
    expect((await turn).text).toBe('0 1 2 ');
    await session.close();
    expect(await everything).toEqual(iterated);
  });

  it.each(['handle', 'session', 'signal'])('is cancelled through its %s', async (way) => {
    const { session } = await open(kind);
    const abort = new AbortController();
    const turn = session.prompt(
      script(tool({ toolCallId: 'a', title: 'Run' }), ['untilCancelled'], ['say', 'Stopped']),
      { signal: abort.signal },
    );
    await firstValueFrom(turn.updates$);
    if (way === 'signal') abort.abort();
    else (way === 'handle' ? turn : session).cancel();
    const next = session.prompt('next');
    expect(await turn).toMatchObject({
      stopReason: 'cancelled',
      text: 'Stopped',
      toolCalls: [{ status: 'cancelled' }],
    });
    expect((await next).text).toBe('Echo: next');
  });

  it('is cancelled right behind its prompt', async () => {
    const { session, agent } = await open(kind);
    const turn = session.prompt(script(['untilCancelled']));
    turn.cancel();
    expect((await turn).stopReason).toBe('cancelled');
    expect(agent.methods().slice(2)).toEqual(['session/prompt', 'session/cancel']);
  });

  it('answers an open permission request as cancelled, though the handler hangs', async () => {
    const asked = gate();
    const onPermission = (_request, { signal }) => (asked.open(signal), never());
    const { session } = await open(kind, { onPermission });
    const turn = session.prompt(script(ask(), ask()));
    const signal = await asked.opened;
    turn.cancel();
    const cancelled = { outcome: { outcome: 'cancelled' } };
    expect((await turn)._meta.results).toEqual([cancelled, cancelled]);
    expect(signal.aborted).toBe(true);
  });

  it('lets a consumer call the agent in the middle of a flood', async () => {
    let answers = 0;
    const consumer = async ({ update }) => {
      await tick();
      if (textOf(update).endsWith('000 '))
        answers += (await client.extRequest<any>('_test/echo', { n: 1 })).n;
    };
    const { client, session } = await open(kind, { consumers: [consumer] });
    await session.prompt(script(['count', 3500]));
    expect(answers).toBe(3);
  });
});

describe('a turn', () => {
  it('runs without being awaited, and goes on when its watchers leave', async () => {
    const { session, agent } = await open('websocket');
    const turn = session.prompt(script(['count', 50]));
    for await (const _ of turn) break;
    await firstValueFrom(turn.updates$);
    expect((await turn).text).toMatch(/ 49 $/);
    expect(agent.calls('session/cancel')).toEqual([]);
  });

  it('is not sent if its signal has aborted', async () => {
    const { session, agent } = await open('websocket');
    const result = await session.prompt('x', { signal: AbortSignal.abort() });
    expect(result.stopReason).toBe('cancelled');
    await session.prompt('y');
    expect(agent.calls('session/prompt')).toHaveLength(1);
  });

  it("fails with the agent's error, for watchers too", async () => {
    const { session } = await open('websocket');
    const turn = session.prompt(script(['say', 'a'], ['fail', 429, 'Quota']));
    const failure = { code: 429, message: 'Quota' };
    await expect(lastValueFrom(turn.updates$)).rejects.toMatchObject(failure);
    await expect(turn).rejects.toMatchObject(failure);
    expect((await session.prompt('x')).text).toBe('Echo: x');
  });

  it('is refused while another runs, which goes on', async () => {
    const { session } = await open('websocket');
    const first = session.prompt(script(['count', 2]));
    await expect(session.prompt('x')).rejects.toMatchObject({ code: -32600 });
    expect((await first).text).toBe('0 1 ');
  });

  it('resolves after cancelGrace when the agent ignores the cancel', async () => {
    const { session } = await open('websocket', { cancelGrace: 20 });
    const turn = session.prompt(script(['say', 'so far'], ['hang']));
    await firstValueFrom(turn.updates$);
    turn.cancel();
    expect(await turn).toMatchObject({ stopReason: 'cancelled', text: 'so far' });
    expect((await session.prompt('x')).text).toBe('Echo: x');
  });

  it('resolves as cancelled when the agent fails as it aborts', async () => {
    const { session } = await open('websocket');
    const turn = session.prompt(script(['untilCancelled'], ['fail', -32603, 'Aborted']));
    turn.cancel();
    expect((await turn).stopReason).toBe('cancelled');
  });

  it.each(['session', 'client'])('is cancelled when its %s closes', async (what) => {
    const opened = await open('websocket');
    const turn = opened.session.prompt(script(['untilCancelled'], ['say', 'Bye']));
    await opened[what][Symbol.asyncDispose]();
    expect(await turn).toMatchObject({ stopReason: 'cancelled', text: 'Bye' });
  });
});

describe('consumers', () => {
  it('run in order, are awaited, and survive one that throws', async () => {
    const [seen, errors] = [[], []];
    const consumers = [
      async ({ update }) => void (await tick(), seen.push(`slow ${textOf(update)}`)),
      () => {
        throw new Error('thrown');
      },
      () => Promise.reject('rejected'),
      ({ update }, agent) => seen.push(`${agent.agentInfo.name} ${textOf(update)}`),
    ];
    const streamingErrorHandler = (error) => errors.push(error.message);
    const { session } = await open('websocket', { consumers, streamingErrorHandler });
    await session.prompt(script(['count', 2]), { onUpdate: () => seen.push('turn') });
    expect(seen).toEqual(['slow 0 ', 'scripted 0 ', 'turn', 'slow 1 ', 'scripted 1 ', 'turn']);
    expect(errors).toEqual(['thrown', 'rejected', 'thrown', 'rejected']);
  });

  it('have their failures logged when there is no handler', async () => {
    const consumers = [() => Promise.reject(new Error('broken'))];
    const { client, session } = await open('websocket', { consumers });
    expect((await session.prompt('x')).text).toBe('Echo: x');
    expect(client.logs).toEqual(['broken']);
  });

  it('may run a turn of another session', async () => {
    const { client, session } = await open('subprocess');
    const other = await client.newSession({ cwd });
    let inner;
    const onUpdate = async () => (inner ??= await other.prompt('inner'));
    await session.prompt(script(['count', 2000]), { onUpdate });
    expect(inner.text).toBe('Echo: inner');
  });

  it("don't hold up a cancel or a close by hanging", async () => {
    const stuck = gate();
    const consumers = [() => (stuck.open(), never())];
    const { client, session } = await open('subprocess', { consumers, cancelGrace: 50 });
    const turn = session.prompt(script(['count', 1000], ['untilCancelled']));
    await stuck.opened;
    await client.close();
    expect((await turn).stopReason).toBe('cancelled');
  });
});

describe('permission requests', () => {
  const cancelled = { outcome: { outcome: 'cancelled' } };

  it.each([
    ['no handler', undefined, ask(), selected('no')],
    ['allowAll', allowAll, ask(), selected('yes')],
    ['allowAll without a once', allowAll, ask({}, [OPTIONS[0]]), selected('always')],
    ['rejectAll', rejectAll, ask(), selected('no')],
    ['rejectAll without a reject', rejectAll, ask({}, [OPTIONS[1]]), cancelled],
    ['an allowed kind', allowKinds('read'), ask({ kind: 'read' }), selected('yes')],
    ['another kind', allowKinds('read'), ask({ kind: 'execute' }), selected('no')],
    ['no kind', allowKinds('read'), ask(), selected('no')],
    ['true', () => true, ask(), selected('yes')],
    ['an option id', () => 'always', ask(), selected('always')],
    ['an option that was not offered', () => 'maybe', ask(), selected('no')],
    ['nothing', () => undefined, ask(), selected('no')],
    ['a failure', () => Promise.reject(new Error('broken')), ask(), selected('no')],
  ])('are answered for %s', async (_name, onPermission, step, answer) => {
    const { run } = await open('websocket', { onPermission });
    expect(await run(step)).toEqual([answer]);
  });

  it('take their kind from the earlier tool call', async () => {
    const { run } = await open('websocket', { onPermission: allowKinds('read') });
    const read = tool({ toolCallId: 't', title: 'Read', kind: 'read' });
    expect(await run(read, ask())).toEqual([selected('yes')]);
  });

  it("go to the turn's handler, else the session's, else the client's", async () => {
    const { client } = await open('websocket', { onPermission: () => 'no' });
    const session = await client.newSession({ cwd, onPermission: () => 'yes' });
    const answer = async (options?) => (await session.prompt(script(ask()), options))._meta.results;
    expect(await answer({ onPermission: () => 'always' })).toEqual([selected('always')]);
    expect(await answer()).toEqual([selected('yes')]);
  });
});
