import { NotFoundException } from '@nestjs/common';
import { AcpOutcomeUnknownError, AcpPermissionError, memoryStore } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { withPrompt } from '../agent/support.js';
import { gate } from '../support/app.js';
import { choose, never } from '../support/peer.js';
import { conversation, linesOf, questionIn } from './support.js';

/** Runs a turn whose handler calls `cut()` where its first attempt is to be killed. */
async function killedOnce(handler, options?) {
  const app = await conversation((turn) => {
    const cut = () => (turn.attempt > 1 ? undefined : app.restart({ crash: true }).then(never));
    return handler(turn, cut);
  }, options);
  const answer = await app.peer.prompt(app.id, 'go').catch((error) => error);
  return { ...app, answer, lines: await linesOf(app, app.id) };
}

describe('a step in a later attempt', () => {
  it('gives its stored result, which was a JSON copy in the first attempt too', async () => {
    const [runs, seen] = [[], []];
    const { answer } = await killedOnce(async (turn, cut) => {
      const order = await turn.step('look up', () => (runs.push(1), { at: new Date(0) }));
      seen.push([turn.attempt, order, await turn.step('nothing', () => void runs.push(2))]);
      await cut();
    });
    const order = { at: '1970-01-01T00:00:00.000Z' };
    expect(seen).toEqual([
      [1, order, undefined],
      [2, order, undefined],
    ]);
    expect(runs).toEqual([1, 2]);
    expect(answer).toEqual({ stopReason: 'end_turn' });
  });

  it('gives its failure, with what a client may see of it and none of its other fields', async () => {
    const seen = [];
    const { answer, store, id } = await killedOnce(async (turn, cut) => {
      const declined = Object.assign(new Error('declined'), { code: 'E_CARD', config: 'secret' });
      seen.push(await turn.step('pay', () => Promise.reject(declined)).catch((error) => error));
      const missing = () => Promise.reject(new NotFoundException('No such order'));
      const error = await turn.step('find', missing).catch((it) => it);
      await cut();
      throw error;
    });
    expect(seen[1]).toMatchObject({ message: 'declined', code: 'E_CARD' });
    expect(answer).toMatchObject({ code: -32002, message: 'No such order' });
    expect(JSON.stringify(await store.read({ agent: 'test', id }, 0))).not.toContain('secret');
  });

  it('has an unknown outcome if it was cut, and runs again with the same key if it is repeatable', async () => {
    const keys = { once: [], again: [] };
    let error;
    await killedOnce(async (turn, cut) => {
      const once = turn.step('once', ({ key }) => (keys.once.push(key), never()));
      await turn.step('again', ({ key }) => (keys.again.push(key), cut()), { repeatable: true });
      error = await once.catch((it) => it);
    });
    expect(error).toBeInstanceOf(AcpOutcomeUnknownError);
    expect(keys).toEqual({ once: [error.key], again: [keys.again[0], keys.again[0]] });
    expect(error.key).not.toBe(keys.again[0]);
  });

  it('fails the turn with its name if nobody catches that', async () => {
    const { lines } = await killedOnce((turn, cut) => turn.tool('Refund', cut));
    expect(lines).toEqual([
      'user: go',
      'Refund: unknown',
      expect.stringContaining('The outcome of "Refund" is unknown'),
    ]);
  });

  it('has another key in each turn and for each occurrence', async () => {
    const keys = new Set();
    const { peer, id } = await conversation(async (turn) => {
      for (const _ of [1, 2]) await turn.step('pay', ({ key }) => void keys.add(key));
    });
    for (const session of [id, id, await peer.newSession()]) await peer.prompt(session, 'go');
    expect(keys.size).toBe(6);
  });

  it('is matched by name and occurrence, so new code can add, drop and reorder steps', async () => {
    const [runs, results] = [[], []];
    await killedOnce(async (turn, cut) => {
      const names = turn.attempt === 1 ? ['a', 'b', 'a', 'gone'] : ['new', 'b', 'a', 'a', 'a'];
      results.length = 0;
      for (const name of names) results.push(await turn.step(name, () => runs.push(name)));
      await cut();
    });
    expect(runs).toEqual(['a', 'b', 'a', 'gone', 'new', 'a']);
    expect(results).toEqual([5, 2, 1, 3, 6]);
  });

  it("is not taken for one with its name inside a step that doesn't run again", async () => {
    const results = [];
    await killedOnce(async (turn, cut) => {
      await turn.step('outer', () => turn.step('x', () => 'inner'));
      results.push(await turn.step('x', () => 'own'));
      await cut();
    });
    expect(results).toEqual(['own', 'own']);
  });

  it('keeps what it did to the state', async () => {
    let count;
    await killedOnce(async (turn, cut) => {
      await turn.step(
        'count',
        () => (turn.session.state.count = (turn.session.state.count ?? 0) + 1),
      );
      await cut();
      count = turn.session.state.count;
    });
    expect(count).toBe(1);
  });

  it('fails, and does not run again, if its result is not JSON', async () => {
    let runs = 0;
    const { lines } = await killedOnce(async (turn, cut) => {
      const error = await turn.step('big', () => BigInt(++runs)).catch((it) => it);
      await cut();
      throw error;
    });
    expect([runs, lines.at(-1)]).toEqual([1, expect.stringContaining('"big" ran, but its result')]);
  });

  it('gives results that are too large to be in memory at once, in any order', async () => {
    const seen = [];
    await killedOnce(async (turn, cut) => {
      const names = turn.attempt === 1 ? 'abcdefghij' : 'abcdejighf';
      for (const name of names) {
        const result = await turn.step(name, () => `${name}${turn.attempt}`.padEnd(2 ** 20));
        seen.push(result.trim());
      }
      await cut();
    });
    expect(seen.slice(10).join('')).toBe('a1b1c1d1e1j1i1g1h1f1');
  });

  it('has failed, and is not at work, if its tool call was invalid', async () => {
    const errors = [];
    await killedOnce(async (turn, cut) => {
      await turn.tool({ title: 7 }, () => {}).catch((error) => errors.push(error.message));
      await cut();
    });
    expect(errors).toEqual([errors[0], errors[0]]);
  });

  it('just runs in a turn that is not resumable', async () => {
    const { peer, sessionId } = await withPrompt(
      async (_, turn) => `${turn.attempt} ${await turn.step('when', () => new Date(0))}`,
    );
    expect(await peer.ask(sessionId, 'go')).toBe('1 1970-01-01T00:00:00.000Z');
  });
});

describe('output in a later attempt', () => {
  it('reaches the user once, live and in the history, as one message', async () => {
    const { peer, lines } = await killedOnce(async function* (turn, cut) {
      await turn.sendPlan(['Look', 'Pay']);
      await turn.tool('Look', (call) => call.progress('looking'));
      yield 'one ';
      await turn.sendMessage('one ');
      await cut();
      yield 'one ';
      yield 'two';
    });
    expect(peer.text()).toBe('one one one two');
    expect(peer.updates('plan')).toHaveLength(1);
    expect(peer.updates('tool_call')).toHaveLength(1);
    expect(lines.slice(2)).toEqual(['Look: completed', 'agent: one one one two', 'end: end_turn']);
  });

  it('has what new code says, and not again what the old said', async () => {
    const { peer } = await killedOnce(async (turn, cut) => {
      for (const text of turn.attempt === 1 ? ['a', 'b', 'c', 'd'] : ['a', 'X', 'c', 'd', 'e'])
        await turn.sendMessage(text);
      await cut();
    });
    expect(peer.text()).toBe('abcdXe');
  });

  it("is not taken for a finished step's, and is not repeated by a step that runs again", async () => {
    const { peer } = await killedOnce(async (turn, cut) => {
      for (const index of [1, 2, 3]) {
        const work = () => turn.sendMessage('tick ').then(() => index === 2 && cut());
        await turn.step('tick', work, { repeatable: true });
      }
    });
    expect(peer.text()).toBe('tick tick tick ');
  });

  it('is all new in a step that continues', async () => {
    const { peer } = await killedOnce((turn, cut) =>
      turn.step('model', () => turn.sendMessage('the ').then(cut), { continues: true }),
    );
    expect(peer.text()).toBe('the the ');
  });

  it("leaves no note after the turn's end", async () => {
    const { store, id } = await killedOnce(() => 'Done.');
    const [last] = await store.readBack({ agent: 'test', id }, Number.MAX_SAFE_INTEGER, 1);
    expect(JSON.parse(last.data)).toHaveProperty('end');
  });

  it('adds no note and no tokens twice', async () => {
    const notes = [];
    const usage = (n) => ({ inputTokens: n, outputTokens: 0, totalTokens: n });
    const { answer } = await killedOnce(async (turn, cut) => {
      await turn.remember({ mine: 1 });
      turn.reportUsage(usage(1));
      await turn.step('model', () => turn.reportUsage(usage(10)));
      await cut();
      turn.reportUsage(usage(100));
      for await (const item of turn.history()) if (item.note?.mine) notes.push(item.note);
    });
    expect([notes, answer.usage]).toEqual([[{ mine: 1 }], usage(111)]);
  });

  it('reaches no client before it is stored', async () => {
    const sent = gate();
    const { peer, id, link } = await conversation(async (turn) => {
      link.pause();
      await turn.sendMessage('early');
      sent.open();
      await turn.step('wait', () => {});
    });
    const answer = peer.prompt(id, 'go');
    await sent;
    await peer.request('_nestjs-acp/ping').catch(() => {});
    expect(peer.text()).toBe('');
    link.resume();
    await answer;
    expect(peer.text()).toBe('early');
  });
});

describe('a question in a later attempt', () => {
  it('gives its stored answer', async () => {
    const seen = [];
    const { peer } = await killedOnce(async (turn, cut) => {
      const requestedSchema = { type: 'object', properties: { name: { type: 'string' } } };
      seen.push([
        await turn.askPermission('Deploy'),
        await turn.askChoice('Where?', ['staging', 'production']),
        await turn.elicit({ message: 'Who?', requestedSchema }),
      ]);
      await cut();
    });
    expect(seen).toEqual(
      Array(2).fill([true, 'staging', { action: 'accept', content: { name: 'Ada' } }]),
    );
    expect(peer.calls('session/request_permission')).toHaveLength(2);
    expect(peer.calls('elicitation/create')).toHaveLength(1);
  });

  it('is asked again if its input has changed', async () => {
    const { peer } = await killedOnce(async (turn, cut) => {
      await turn.askPermission({ title: 'Refund', rawInput: { cents: 100 * turn.attempt } });
      await cut();
    });
    const asked = peer.calls('session/request_permission').map(({ toolCall }) => toolCall.rawInput);
    expect(asked).toEqual([{ cents: 100 }, { cents: 200 }]);
  });

  it.each([{}, { continues: true, repeatable: true }])(
    'never has the answer to an equal call that is finished (%o)',
    async (options) => {
      const answers = [choose('allow_once'), choose('reject_once')];
      const handlers = { 'session/request_permission': (request) => answers.shift()(request) };
      const { lines } = await killedOnce(
        (turn, cut) =>
          turn.step(
            'both',
            async () => {
              const refund = (toolCallId) =>
                turn.tool({ title: 'Refund', toolCallId, permission: true }, () => {});
              if (turn.attempt === 1 || !('continues' in options)) await refund('first');
              await cut();
              await refund('second');
            },
            { repeatable: true, ...options },
          ),
        { client: { handlers } },
      );
      expect(lines).toEqual(['user: go', 'Refund: completed', 'Refund: notRun', 'end: end_turn']);
    },
  );

  it('leaves a refused call refused, and shown once', async () => {
    const errors = [];
    const { lines, peer } = await killedOnce(
      async (turn, cut) => {
        errors.push(
          await turn.tool({ title: 'Drop', permission: true }, () => {}).catch((it) => it),
        );
        await cut();
      },
      { client: { handlers: { 'session/request_permission': choose('reject_once') } } },
    );
    expect(errors).toEqual([expect.any(AcpPermissionError), expect.any(AcpPermissionError)]);
    expect(lines).toEqual(['user: go', 'Drop: notRun', 'end: end_turn']);
    expect(peer.calls('session/request_permission')).toHaveLength(1);
  });

  it('has failed again if it failed before, since the handler has acted on that', async () => {
    const answers = [() => Promise.reject(new Error('no dialog')), choose('allow_once')];
    const handlers = { 'session/request_permission': (request) => answers.shift()(request) };
    const seen = [];
    await killedOnce(
      async (turn, cut) => {
        seen.push(await turn.askPermission('Deploy'));
        await cut();
      },
      { client: { handlers } },
    );
    expect([seen, answers.length]).toEqual([[false, false], 1]);
  });

  it('leaves the outcome unknown if it is refused for a call that had begun', async () => {
    const answers = [choose('allow_once'), choose('reject_once')];
    const handlers = { 'session/request_permission': (request) => answers.shift()(request) };
    const { lines } = await killedOnce(
      (turn, cut) =>
        turn.tool(
          { title: 'Pay', rawInput: turn.attempt, permission: true, repeatable: true },
          cut,
        ),
      { client: { handlers } },
    );
    expect(lines).toEqual(['user: go', 'Pay: unknown', 'end: end_turn']);
  });

  it("ends an approver's call when new code asks another", async () => {
    const app = await conversation(async (turn) => {
      const title = `Version ${turn.attempt}`;
      await Promise.all([
        turn.askPermission({ title, approver: 'managers' }),
        turn.step('work', never).catch(() => {}),
      ]);
    });
    void app.peer.prompt(app.id, 'go');
    await questionIn(app, app.id);
    await app.restart({ crash: true });
    await expect
      .poll(() => linesOf(app, app.id))
      .toEqual(['user: go', 'Version 1: notRun', 'Version 2: pending']);
    await app.session.cancel();
  });

  it('is withdrawn when new code asks another', async () => {
    const app = await conversation(
      (turn) => turn.askPermission(`Version ${turn.attempt}`).then(String),
      {
        client: { handlers: { 'session/request_permission': never } },
      },
    );
    void app.peer.prompt(app.id, 'go');
    const titles = async () =>
      (await app.session.questions()).map(({ toolCall }) => toolCall.title);
    await expect.poll(titles).toEqual(['Version 1']);
    await app.restart();
    await expect.poll(titles).toEqual(['Version 2']);
    await app.session.cancel();
  });
});

describe('the attempt that was left', () => {
  it('sees no refusal, failure or cancel, and has no further effect', async () => {
    const [seen, stale] = [[], gate<any>()];
    const app = await conversation(
      async (turn) => {
        if (turn.attempt > 1)
          return stale.then(() => `state: ${JSON.stringify(turn.session.state)}`);
        const { session } = turn;
        const { state } = session;
        turn.onCancel(() => seen.push('onCancel'));
        turn.signal.addEventListener('abort', async () => {
          state.late = session.state.later = true;
          void session.update({
            sessionUpdate: 'agent_message_chunk',
            content: { type: 'text', text: 'late' },
          });
          void turn.sendMessage('late').finally(() => seen.push('sent'));
          void turn.step('late', () => seen.push('step')).finally(() => seen.push('step ended'));
          stale.open(turn.isCancelled);
        });
        try {
          seen.push(await turn.askPermission('Deploy'));
        } finally {
          seen.push('finally');
        }
      },
      { client: { handlers: { 'session/request_permission': never } } },
    );
    const answer = app.peer.prompt(app.id, 'go');
    await expect.poll(() => app.peer.calls('session/request_permission')).toHaveLength(1);
    await app.restart();
    await answer;
    expect([seen, await stale, app.peer.text()]).toEqual([[], false, 'state: {}']);
  });

  it('lets a running step end first, and starts no other', async () => {
    const [log, started, finish] = [[], gate(), gate()];
    const app = await conversation(async (turn) => {
      const step = (name, work?) =>
        turn.step(name, () => (log.push(`${name} ${turn.attempt}`), work?.()));
      await Promise.all([
        step('slow', () => (started.open(), finish)),
        restarting.then(() => step('beside')),
      ]);
      await step('next');
    });
    let restarted;
    const restarting = started.then(() => void (restarted = app.restart()));
    const answer = app.peer.prompt(app.id, 'go');
    await restarting;
    finish.open();
    await answer.then(() => restarted);
    expect(log).toEqual(['slow 1', 'beside 2', 'next 2']);
  });

  it('is cut after shutdownTimeout', async () => {
    const started = gate();
    const app = await conversation((turn) => turn.tool('Hang', () => (started.open(), never())), {
      shutdownTimeout: 20,
    });
    const answer = app.peer.prompt(app.id, 'go');
    await started;
    await app.restart();
    await expect(answer).rejects.toThrow('The outcome of "Hang" is unknown');
  });
});

describe('a later attempt', () => {
  it("has the found user, the prompt, its _meta and the client's files", async () => {
    let seen;
    const app = await conversation(
      async (turn, request) => {
        if (turn.attempt === 1) await app.restart({ crash: true }).then(never);
        seen = { user: turn.user, request, file: await turn.readFile('a.txt') };
      },
      { promptOptions: { image: true }, store: memoryStore() },
    );
    app.peer.files.set('/work/a.txt', 'A');
    const prompt = [
      { type: 'text', text: 'look' },
      { type: 'image', data: 'AAAA', mimeType: 'image/png' },
    ];
    const request = { sessionId: app.id, prompt, _meta: { ticket: 7 } };
    await app.peer.request('session/prompt', request);
    expect(seen).toEqual({ user: { id: 'ada', isFound: true }, request, file: 'A' });
  });

  it('gets each follow-up where the earlier one took it', async () => {
    const [taken, steered] = [[], gate()];
    const app = await conversation(
      async (turn) => {
        const take = async () => (await turn.takeFollowUps()).map(({ text }) => text);
        const first = await take();
        await turn.step('wait', () => steered);
        const second = await take();
        taken.push([first, second]);
        if (turn.attempt === 1) await app.restart({ crash: true }).then(never);
      },
      { promptOptions: { whenBusy: 'steer' } },
    );
    const first = app.peer.prompt(app.id, 'go');
    await expect.poll(() => linesOf(app, app.id)).toHaveLength(1);
    const second = app.peer.prompt(app.id, 'faster');
    await expect
      .poll(async () => (await app.store.get({ agent: 'test', id: app.id })).data)
      .toContain('steers');
    steered.open();
    expect(await Promise.all([first, second])).toEqual(Array(2).fill({ stopReason: 'end_turn' }));
    expect(taken).toEqual(Array(2).fill([[], ['faster']]));
  });
});
