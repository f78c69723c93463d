import {
  BadRequestException,
  ConflictException,
  ServiceUnavailableException,
} from '@nestjs/common';
import { AcpSessions, memoryStore, RequestError, Transcript } from 'nestjs-acp';
import { filter, firstValueFrom } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { gate } from '../support/app.js';
import { pair, replica } from './replicas.js';
import { lazyPostgres, STORES } from './support.js';

const postgres = lazyPostgres();

async function textOf(turn) {
  let text = '';
  for await (const { content } of turn) text += content?.text ?? '';
  return text;
}

async function questionOf(session) {
  await expect.poll(() => session.questions()).toHaveLength(1);
  return (await session.questions())[0];
}

/** It says half of its answer, and the rest once the user has answered. */
const asking = () =>
  vi.fn(async (_, turn) => {
    await turn.sendMessage(`${turn.text}?`);
    if (!(await turn.askPermission('Go on?'))) throw new RequestError(7, 'Refused');
    turn.reportUsage({ inputTokens: 1, outputTokens: 2, totalTokens: 3 });
    return ' Yes.';
  });

describe.each(STORES)("the application's own ids and handles on two replicas, in %s", (kind) => {
  it('makes a session with an id once, and gives it to no other user', async () => {
    const [first, second] = await pair(kind, {}, {}, postgres);
    const made = await Promise.all(
      [first, second].map(({ mine }) => mine.create({ id: 'order 7' })),
    );
    await made[0].prompt('one');
    expect(await (await second.mine.create({ id: 'order 7' })).transcript()).toHaveLength(3);
    expect((await first.mine.list()).sessions).toMatchObject([
      { id: 'order 7', cwd: process.cwd() },
    ]);
    const bobs = second.app.get(AcpSessions).of({ id: 'bob' });
    await expect(bobs.create({ id: 'order 7' })).rejects.toThrow(ConflictException);
    for (const id of ['', 'x'.repeat(201), 'a\0', 7]) {
      await expect(bobs.create({ id })).rejects.toThrow(BadRequestException);
      await expect(made[0].prompt('two', { id })).rejects.toThrow(BadRequestException);
    }
  });

  it("gives a repeated prompt id the first one's turn: at once, as it waits or runs, and long after", async () => {
    const onPrompt = asking();
    const [first, second] = await pair(kind, { onPrompt }, {}, postgres);
    const session = await first.mine.create();
    const there = await second.mine.get(session.id);
    const twice = (id) => [session, there].map((it) => it.prompt(id, { id }));
    const turns = twice('a');
    await questionOf(session);
    turns.push(
      there.prompt('other', { id: 'a' }),
      ...twice('b'),
      there.prompt('other', { id: 'b' }),
    );
    await there.answer((await questionOf(there)).id, true);
    for (const turn of turns.slice(0, 3))
      expect([await textOf(turn), (await turn).text]).toEqual(['a? Yes.', 'a? Yes.']);
    await there.answer((await questionOf(there)).id, false);
    for (const turn of turns.slice(3)) await expect(turn).rejects.toThrow('Refused');
    expect(onPrompt).toHaveBeenCalledTimes(2);

    onPrompt.mockResolvedValue('Hi');
    for (let i = 0; i < 20; i++) await session.prompt('more');
    expect(await there.prompt('again', { id: 'a' })).toMatchObject({
      text: 'a? Yes.',
      usage: { totalTokens: 3 },
    });
  });

  it('gives the running turn from its start, which can be cancelled', async () => {
    const [first, second] = await pair(kind, { onPrompt: asking() }, {}, postgres);
    const session = await first.mine.create();
    const there = await second.mine.get(session.id);
    expect([await there.currentTurn(), await textOf(there.currentTurn())]).toEqual([undefined, '']);
    const turns = [session.prompt('a'), session.prompt('b')];
    const { id } = await questionOf(there);
    const current = there.currentTurn();
    expect(await firstValueFrom(current.updates$)).toMatchObject({ content: { text: 'a?' } });
    await there.answer(id, true);
    expect(await current).toEqual(await turns[0]);
    await questionOf(there);
    there.currentTurn().cancel();
    expect(await turns[1]).toMatchObject({ stopReason: 'cancelled', text: 'b?' });
  });

  it('tells of a question only once any replica can answer it', async () => {
    const [first, second] = await pair(kind, { onPrompt: asking() }, {}, postgres);
    const session = await first.mine.create();
    const asked = firstValueFrom(session.updates$.pipe(filter((it: any) => it.question)));
    const turn = session.prompt('a');
    await second.app.get(AcpSessions).answer(((await asked) as any).question.id, true);
    expect((await turn).text).toBe('a? Yes.');
  });

  it('shows questions and ends in updates$, and times and tokens in the transcript', async () => {
    const [first, second] = await pair(kind, { onPrompt: asking() }, {}, postgres);
    const session = await first.mine.create();
    const [there, seen] = [await second.mine.get(session.id), []];
    there.updates$.subscribe((update) => seen.push(update));
    await there.questions();
    const turn = session.prompt('a');
    await expect.poll(() => seen.at(-1)?.question).toMatchObject({ toolCall: { title: 'Go on?' } });
    const { question } = seen.at(-1);
    await expect.poll(() => Date.now()).toBeGreaterThan(Date.now() + 2);
    const answeredAt = new Date().toISOString();
    await there.answer(question.id, true);
    await turn;
    const end = {
      stopReason: 'end_turn',
      usage: { inputTokens: 1, outputTokens: 2, totalTokens: 3 },
    };
    await expect.poll(() => seen.at(-1)).toEqual({ sessionUpdate: 'turn_end', ...end });
    expect(seen).toContainEqual({ sessionUpdate: 'question_closed', questionId: question.id });

    const [entries, live] = [await there.transcript(), new Transcript()];
    for (const update of seen) live.apply(update);
    expect(entries).toMatchObject(live.entries);
    expect(entries.map(({ at }) => at >= answeredAt)).toEqual([
      ...entries.slice(1).map(() => false),
      true,
    ]);
  });
});

it('closes as a client does, and leaves the session stored', async () => {
  const [onCloseSession, freed] = [vi.fn(), gate()];
  const ask = asking();
  const onPrompt = async (request, turn) => {
    await turn.session.resource('db', () => 'open', freed.open);
    return ask(request, turn);
  };
  const { mine } = await replica(memoryStore(), { onPrompt, onCloseSession });
  const session = await mine.create();
  const turn = session.prompt('a');
  await questionOf(session);
  await session.close();
  expect([(await turn).stopReason, await freed]).toEqual(['cancelled', 'open']);
  expect(onCloseSession).toHaveBeenCalledOnce();
  expect((await mine.list()).sessions).toMatchObject([{ status: 'idle' }]);
});

describe('the handle of a resumable turn', () => {
  const handlers = () => ({ onPrompt: asking(), promptOptions: { resumable: true } });
  const acp = { sessions: { findUser: (id) => ({ id }) } };

  /** Parks a turn whose handle `use` gets first. */
  async function parked(use = (_turn): unknown => undefined, options = {}) {
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'], shouldAdvanceTime: true });
    try {
      const store = memoryStore();
      const [first, second] = [
        await replica(store, handlers(), acp),
        await replica(store, handlers(), acp),
      ];
      const session = await first.mine.create();
      const turn = session.prompt('a', options);
      const used = use(turn);
      const question = await questionOf(session);
      await vi.advanceTimersByTimeAsync(30_000);
      const key = { agent: 'test', id: session.id };
      await expect.poll(async () => (await store.get(key)).lease).toBeNull();
      const there = await second.mine.get(session.id);
      return { first, store, turn, used, there, allow: () => there.answer(question.id, true) };
    } finally {
      vi.useRealTimers();
    }
  }

  it('goes on with the rest, and gives no update twice', async () => {
    const { turn, used, allow } = await parked(textOf);
    await allow();
    expect([await used, (await turn).text]).toEqual(['a? Yes.', 'a? Yes.']);
  });

  it('gives all of it to one who comes later', async () => {
    const { turn, allow } = await parked();
    await allow();
    expect([await textOf(turn), (await turn).text]).toEqual(['a? Yes.', 'a? Yes.']);
  });

  it('is cancelled by its signal while it is parked', async () => {
    const aborter = new AbortController();
    const { turn } = await parked(undefined, { signal: aborter.signal });
    aborter.abort();
    expect(await turn).toMatchObject({ stopReason: 'cancelled', text: 'a?' });
  });

  it('rejects with a 503 at a shutdown, and the turn goes on', async () => {
    const { first, used, there, allow } = await parked((turn) => turn.catch((error) => error));
    await first.close();
    expect(await used).toBeInstanceOf(ServiceUnavailableException);
    expect((await used).message).toContain('The turn goes on');
    const current = there.currentTurn();
    await allow();
    expect((await current).text).toBe('a? Yes.');
  });
});
