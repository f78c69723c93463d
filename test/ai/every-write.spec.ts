import { memoryStore } from 'nestjs-acp';
import { idempotencyKey, streamTurn } from 'nestjs-acp/ai';
import { expect, it, onTestFinished } from 'vitest';
import { TurnContext } from '../../libs/acp/src/agent/contexts/turn-context.js';
import { lastLine, linesOf, replica } from '../resumable/support.js';
import { gate } from '../support/app.js';
import { startStrict, STRICT } from './strict-providers.js';
import { lookup, UNKNOWN } from './support.js';

const CALLS = 2;
const OPTIONS = {
  handlers: { onNewSession: ({ _meta }) => ({ sessionId: _meta.id }) },
  limits: { turns: 1000, sessions: 1000, requests: 1000 },
};
const resultsIn = (conversation) =>
  JSON.stringify(conversation).match(/"found|outcome is unknown/g)?.length ?? 0;
const plain = (conversation, id) =>
  JSON.stringify(conversation)
    .replaceAll(`Go ${id}.`, '')
    .replaceAll(/call_\d+|"(id|signature)":"[^"]*"/g, '');

/** Stores each part of the model's stream before the next one, so that a cut can fall between any two. */
const partByPart = (turn) => () =>
  new TransformStream({
    async transform(part, output) {
      await TurnContext.turnOf(turn).flush();
      output.enqueue(part);
    },
  });

it.each(['Claude', 'OpenAI', 'Google', 'DeepSeek'])(
  'a turn of %s with a call and an approved one comes through a kill at any write',
  async (name) => {
    const effects = [];
    const start = async (store) => {
      const reply = (body) => ({ isCall: resultsIn(STRICT[name].conversation(body)) < CALLS });
      const { model, providerOptions, ...provider } = await startStrict(name, { reply });
      const onPrompt = (turn) => {
        const { id } = turn.session;
        const work = (input, call) => (effects.push({ id, key: idempotencyKey(call) }), 'found');
        const needsApproval = (input, { messages }) => messages.length > 1;
        return streamTurn(turn, {
          model,
          providerOptions,
          tools: { lookup: lookup(work, { needsApproval }) },
          experimental_transform: name === 'Claude' && turn.attempt === 1 ? partByPart(turn) : [],
        });
      };
      const app = await replica(store, onPrompt, OPTIONS);
      const requestsOf = (id) =>
        provider.conversations.filter((it) => JSON.stringify(it).includes(`Go ${id}.`));
      return { ...app, ...provider, requestsOf, peer: await app.as('ada') };
    };
    const store = memoryStore();
    const doomed = await start(store);
    const go = async (id) =>
      doomed.peer.prompt(await doomed.peer.newSession({ _meta: { id } }), `Go ${id}.`);

    // The session `7` never gets its seventh write stored.
    const [counts, frozen, isOver] = [new Map(), new Set<string>(), gate()];
    onTestFinished(() => isOver.open());
    doomed.link.before = (method, key, lease, change) => {
      if (method !== 'write' || !change.entries) return;
      counts.set(key.id, (counts.get(key.id) ?? 0) + 1);
      if (counts.get(key.id) !== Number(key.id)) return;
      frozen.add(key.id);
      return isOver;
    };
    await go('calm');
    const calm = (await linesOf(doomed, 'calm')).slice(1);
    const ids = Array.from({ length: counts.get('calm') - 1 }, (_, index) => String(index + 2));
    const ended = new Set();
    for (const id of ids)
      void go(id).then(
        () => ended.add(id),
        () => {},
      );
    await expect.poll(() => frozen.size + ended.size).toBe(ids.length);
    await doomed.die();

    const next = await start(store);
    for (const id of frozen) await next.peer.load(id);
    let unknown = 0;
    for (const id of frozen) {
      await expect.poll(() => lastLine(next, id)).toBe('end: end_turn');
      const lines = (await linesOf(next, id)).slice(1);
      const isSure = !lines.includes('lookup: unknown');
      const keys = effects.filter((it) => it.id === id).map(({ key }) => key);
      const requests = next.requestsOf(id);
      expect({ id, lines: lines.map((it) => it.replace('unknown', 'completed')) }).toEqual({
        id,
        lines: calm,
      });
      expect([keys.length, new Set(keys).size]).toEqual([CALLS, CALLS]);
      expect(next.peer.text(id).startsWith(doomed.peer.text(id))).toBe(true);
      // It asks for no step whose call was stored, and for none twice.
      const stored = doomed.peer.updates('tool_call', id).length;
      expect(requests.map(resultsIn)).toEqual([0, 1, 2].slice(stored, stored + requests.length));
      const last = requests.length > 0 ? plain(requests.at(-1), id) : undefined;
      if (!isSure) expect([last, ++unknown > 0]).toEqual([expect.stringContaining(UNKNOWN), true]);
      else if (last && !last.includes('cut off'))
        expect(last).toBe(plain(doomed.requestsOf('calm').at(-1), 'calm'));
    }
    expect([frozen.size > ids.length / 2, unknown > 0]).toEqual([true, true]);
    expect([next.refusals, next.logs]).toEqual([[], []]);
  },
);
