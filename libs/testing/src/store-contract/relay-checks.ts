import { AWKWARD, type Checks, jsonOf, same } from './subject.js';

/** A store with no relay passes these. A wake-up may get lost, so none is waited for. */
export const relayChecks: Checks = {
  async 'relays messages to their recipient, once and in order'({ store: { relay }, agent }) {
    if (!relay) return;
    const messages = [...AWKWARD, 'x'.repeat(100_000)].map(jsonOf);
    await relay.send(`${agent}x`, '"other"');
    for (const message of messages) await relay.send(agent, message);
    same(await relay.receive(agent), messages);
    same(await relay.receive(agent), []);
    same(await relay.receive(`${agent}x`), ['"other"']);
  },

  async 'relays each message to one of several calls'({ store: { relay }, agent }) {
    if (!relay) return;
    const messages = ['1', '2', '3', '3'];
    for (const message of messages) await relay.send(agent, message);
    const taken = await Promise.all(messages.map(() => relay.receive(agent)));
    same(taken.flat().sort(), messages);
  },

  async 'wakes no listener that has stopped'({ store: { relay }, agent }) {
    if (!relay) return;
    const heard: unknown[] = [];
    relay.listen((topic) => heard.push(topic))();
    await relay.wake(agent);
    await relay.receive(agent);
    same(heard, []);
  },
};
