// A small deployment that random operations are run against, and what has to hold in it.
import { AcpSessions, memoryStore } from 'nestjs-acp';
import { setImmediate } from 'node:timers/promises';
import { expect, vi } from 'vitest';
import { agentOf } from '../agent/support.js';
import { startApp } from '../support/app.js';
import { choose } from '../support/peer.js';
import { pausable } from './pausable-store.js';

export const USERS = ['alice', 'bob'];

/** mulberry32 */
export function seeded(seed) {
  const next = () => {
    seed = (seed + 0x6d2b79f5) | 0;
    let t = Math.imul(seed ^ (seed >>> 15), 1 | seed);
    t = (t + Math.imul(t ^ (t >>> 7), 61 | t)) ^ t;
    return ((t ^ (t >>> 14)) >>> 0) / 2 ** 32;
  };
  return {
    chance: (odds) => next() < odds,
    pick: (list) => list[Math.floor(next() * list.length)],
  };
}

/** Lets `ms` of the faked clock pass. */
export async function elapse(ms) {
  for (let left = ms; left >= 0; left -= 100) {
    await vi.advanceTimersByTimeAsync(Math.min(left, 100));
    await setImmediate();
  }
}

export class World {
  store;
  isResumable = false;
  replicas = [];
  clients = [];
  /** Every client that there ever was. */
  everybody = [];
  /** The ids that each user has been given. */
  ids = Object.fromEntries(USERS.map((user) => [user, []]));
  /** The ids of forks, whose copy of a running turn says nothing of what its origin did next. */
  forks = new Set();
  /** Goes up when a delete of an id is sent, and again when it is answered. */
  deletes = new Map();
  /** What was answered with success, and so has to be stored. */
  acknowledged = [];
  unanswered = new Set<any>();
  violations = [];
  protected running = new Set<any>();
  private ran = new Set();
  /** The prompts whose tool has had its effect. */
  protected effects = new Set();
  private count = 0;

  constructor(
    public random,
    public whenBusy,
    isStored,
  ) {
    this.store = isStored ? memoryStore() : undefined;
  }

  /** A prompt's text. It names its user, so that a leak shows. */
  token(user) {
    return `${user}-${++this.count}-${this.random.pick(['quick', 'quick', 'slow', 'asks'])}`;
  }

  async addReplica() {
    const replica: any = { link: this.store && pausable(this.store) };
    const name = (_, { session, user }) => {
      session.state.uid = ++this.count;
      if (this.random.chance(0.3)) return { sessionId: this.store ? 'ticket' : `${user.id}'s` };
    };
    const test = agentOf({
      promptOptions: { whenBusy: this.whenBusy, resumable: this.isResumable },
      onNewSession: name,
      onForkSession: (request, context) => {
        const named = name(request, context);
        this.forks.add(named?.sessionId ?? context.session.id);
        return named;
      },
      onLoadSession() {},
      onCloseSession() {},
      onDeleteSession() {},
      onPrompt: (_, turn) => this.handle(replica, turn),
    });
    const sessions = this.store && { store: replica.link.store, detachedTimeout: 3000 };
    const acp = { agents: { test }, sessions, shutdownTimeout: 0, limits: { queue: 3 } };
    this.replicas.push(Object.assign(replica, await startApp(this.appOf(acp))));
  }

  protected appOf(acp): any {
    return { acp };
  }

  /** Lets all that is under way come to its end. */
  async settle() {
    await elapse(45_000);
  }

  async addClient(replica, user) {
    const allow = (request) =>
      new Promise((resolve) => setTimeout(resolve, 300)).then(() => choose('allow_once')(request));
    const handlers = { 'session/request_permission': allow };
    const peer = await replica.connect({ user: { id: user }, handlers });
    const client = { peer, user, replica, active: [] };
    this.clients.push(client);
    this.everybody.push(client);
  }

  sessionsOf(replica, user) {
    return replica.app.get(AcpSessions).of({ id: user });
  }

  /** A replica that stops may be taken over, so its turns no longer count as running. */
  stop(replica) {
    replica.link.pause();
    for (const turn of this.running) if (turn.replica === replica) this.running.delete(turn);
  }

  /** Follows a request, which has to be answered unless its client or replica goes. */
  track(label, from, answer, onSuccess?) {
    const request = { label, from };
    this.unanswered.add(request);
    void answer.then(onSuccess, () => {}).finally(() => this.unanswered.delete(request));
  }

  /** Gives the function that notes a success, unless the session may have been deleted by the end. */
  acknowledger(user, id, token?) {
    const deletes = this.deletes.get(id) ?? 0;
    return (isRun) => this.acknowledged.push({ user, id, token, isRun, deletes });
  }

  async check() {
    const isOwed = ({ from }) => !from.isGone && !(from.replica ?? from).isDead;
    expect([...this.unanswered].filter(isOwed).map(({ label }) => label)).toEqual([]);
    expect(this.violations).toEqual([]);
    for (const { peer, user } of this.everybody) {
      const answers = peer.wire.filter(({ method }) => !method).map(({ id }) => id);
      expect(new Set(answers).size).toBe(answers.length);
      expect(JSON.stringify(peer.wire)).not.toContain(`${USERS.find((it) => it !== user)}-`);
    }
    if (this.store) for (const it of this.acknowledged) await this.checkStored(it);
  }

  protected async checkStored({ user, id, token, isRun, deletes }) {
    if (deletes % 2 !== 0 || (this.deletes.get(id) ?? 0) !== deletes) return;
    const sessions = this.sessionsOf(this.replicas[0], user);
    const reading = sessions.get(id).then((session) => session.transcript());
    await elapse(0);
    const entries = await reading;
    const prompts = entries
      .filter(({ role }) => role === 'user')
      .map(({ content }) => content[0].text);
    const { log = [] } = JSON.parse((await this.store.get({ agent: 'test', id })).state);
    if (token) expect(prompts.filter((it) => it === token)).toEqual([token]);
    if (isRun) expect(log).toContain(token);
    expect(log).toEqual(prompts.filter((it) => log.includes(it)));
    // No effect without a record, and no record that denies one.
    for (const prompt of prompts) {
      const call = entries.find(({ type, title }) => type === 'tool_call' && title === prompt);
      const ending = call?._meta?.['nestjs-acp/ending'] ?? call?.status;
      const possible = this.effects.has(prompt)
        ? ['completed', 'unknown']
        : [undefined, 'notRun', 'unknown'];
      if (!this.forks.has(id)) expect(possible).toContain(ending);
    }
    expect(entries.at(-1)?.type ?? 'turn_end').toBe('turn_end');
  }

  protected async handle(replica, turn) {
    const { session, text } = turn;
    const own = { text, replica, key: this.store ? session.state.uid : session.id };
    const rival = [...this.running].find(({ key }) => key === own.key);
    if (rival) this.violations.push(`${text} ran beside ${rival.text}`);
    if (!replica.link?.isPaused) this.running.add(own);
    const take = (token) => {
      if (this.ran.has(token)) this.violations.push(`${token} ran twice`);
      this.ran.add(token);
      (session.state.log ??= []).push(token);
    };
    try {
      take(text);
      await turn.sendMessage(`<${text}>`);
      if (!text.endsWith('quick')) {
        const permission = text.endsWith('asks');
        await turn.tool({ title: text, permission }, () => this.effects.add(text));
      }
      if (text.endsWith('slow')) {
        await new Promise((resolve) => (setTimeout(resolve, 1500), turn.onCancel(resolve)));
      }
      if (this.random.chance(0.7)) for (const it of await turn.takeFollowUps()) take(it.text);
    } finally {
      this.running.delete(own);
    }
  }
}
