import { setTimeout as sleep } from 'node:timers/promises';
import { AWKWARD, type Checks, jsonOf, same } from './subject.js';

const WAKE_TRIES = 20;
const WAKE_PAUSE_MS = 25;

/** A wake-up may get lost, so none has to arrive. */
export const relayChecks: Checks = {
  async 'relays messages to their recipient, once and in order'({ store: { relay }, agent }) {
    const messages = [...AWKWARD, 'x'.repeat(100_000)].map(jsonOf);
    await relay.send(`${agent}x`, '"other"');
    for (const message of messages) await relay.send(agent, message);
    same(await relay.receive(agent), messages);
    same(await relay.receive(agent), []);
    same(await relay.receive(`${agent}x`), ['"other"']);
  },

  async 'relays each message to one of several calls'({ store: { relay }, agent }) {
    const messages = ['1', '2', '3', '3'];
    for (const message of messages) await relay.send(agent, message);
    const taken = await Promise.all(messages.map(() => relay.receive(agent)));
    same(taken.flat().sort(), messages);
  },

  async 'wakes no listener that has stopped'({ store: { relay }, agent }) {
    const heard: unknown[] = [];
    let hasArrived = false;
    const stop = relay.listen((topic) => heard.push(topic));
    const stopWitness = relay.listen((topic) => (hasArrived ||= topic === agent));
    stop();
    heard.length = 0;
    // The listener that goes on shows when a wake-up has arrived, if this relay delivers any.
    for (let tries = 0; tries < WAKE_TRIES; tries++) {
      await relay.wake(agent);
      await sleep(WAKE_PAUSE_MS);
      if (hasArrived) break;
    }
    stopWitness();
    same(heard, []);
  },
};
