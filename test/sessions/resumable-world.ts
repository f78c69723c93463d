// The world of random operations with resumable turns, approvers and events.
import { AcpOutcomeUnknownError, AcpSessions } from 'nestjs-acp';
import { expect } from 'vitest';
import { listener } from '../resumable/support.js';
import { elapse, World } from './random-world.js';

export class ResumableWorld extends World {
  override isResumable = true;
  /** The events that a handler has taken, by their id. */
  private events = new Map();
  /** The attempts that have begun, and the prompts that they have taken. */
  private attempts = new Set();
  private turnOf = new Map();
  private hasFlakyHandlers = true;

  override token(user) {
    return super.token(user).replace(/quick$/, () => this.random.pick(['quick', 'approved']));
  }

  /** Approves what waits for an approver, or with `null` whatever waits. */
  async answerAll(replica, approver = 'managers') {
    const sessions = replica.app.get(AcpSessions);
    const { questions } = await sessions.questions({ approver: approver ?? undefined });
    for (const { id } of questions) await sessions.answer(id, true, { by: 'max' }).catch(() => {});
  }

  override async settle() {
    this.hasFlakyHandlers = false;
    for (let round = 0; round < 12; round++) {
      void this.answerAll(this.replicas[0], null);
      await elapse(5000);
    }
  }

  override async check() {
    await super.check();
    const sessions = await this.store.listAll({ agents: ['test'], limit: 1000 });
    expect(sessions.filter(({ status }) => status !== 'idle')).toEqual([]);
    expect(await this.store.takeDue(['test'], 10, 0)).toEqual([]);
    expect(await this.store.takeEvents(['test'], 10, 0)).toEqual([]);

    const events = [...this.events.values()];
    const keys = events.map(
      ({ type, turnId, questionId, id }) => `${type} ${turnId ?? questionId ?? id}`,
    );
    expect(new Set(keys).size).toBe(keys.length);
    for (const [index, { type, questionId }] of events.entries())
      if (type === 'answer') expect(keys.slice(0, index)).toContain(`question ${questionId}`);
    for (const { id } of sessions) if (!this.forks.has(id)) await this.checkHistory(id, keys);
  }

  protected override appOf(acp) {
    const take = (event) => {
      if (this.hasFlakyHandlers && this.random.chance(0.2)) throw new Error('The webhook is down');
      const known = this.events.get(event.id) ?? event;
      if (JSON.stringify(known) !== JSON.stringify(event))
        this.violations.push(`${event.id} changed`);
      this.events.set(event.id, event);
    };
    const sessions = { ...acp.sessions, findUser: (id) => ({ id }) };
    const shutdownTimeout = this.random.pick([0, 2000]);
    return { acp: { ...acp, sessions, shutdownTimeout }, providers: [listener(take)] };
  }

  protected override async handle(_, turn) {
    const { session, text, attempt } = turn;
    if (this.attempts.has(`${text} ${attempt}`))
      this.violations.push(`${text} had two attempts ${attempt}`);
    this.attempts.add(`${text} ${attempt}`);
    const take = (token) => {
      if ((this.turnOf.get(token) ?? text) !== text)
        this.violations.push(`${token} was in two turns`);
      this.turnOf.set(token, text);
      const log = () =>
        void (session.state.log = [...new Set([...(session.state.log ?? []), token])]);
      return turn.step(token, log, { repeatable: true });
    };
    const sleep = (ms) =>
      new Promise((resolve) => (setTimeout(resolve, ms), turn.onCancel(resolve)));
    const effect = () => {
      if (this.effects.has(text)) this.violations.push(`${text} had its effect twice`);
      this.effects.add(text);
      return sleep(200);
    };
    await take(text);
    await turn.sendMessage(`<${text}>`);
    if (!text.endsWith('quick')) {
      const permission = text.endsWith('approved')
        ? { approver: 'managers' }
        : text.endsWith('asks');
      await turn.tool({ title: text, permission }, effect).catch((error) => {
        if (!(error instanceof AcpOutcomeUnknownError)) throw error;
      });
    }
    if (text.endsWith('slow')) await sleep(1500);
    for (const it of await turn.takeFollowUps()) await take(it.text);
    await turn.sendMessage(`</${text}>`);
  }

  /** Nothing is said twice, each end has its event, and a process that stops fails no turn. */
  private async checkHistory(id, eventKeys) {
    const items = (await this.store.read({ agent: 'test', id }, 0)).map(({ data }) =>
      JSON.parse(data),
    );
    const said = items.map(
      ({ update }) => update?.sessionUpdate === 'agent_message_chunk' && update.content.text,
    );
    const tags = said.filter(Boolean).join('').match(/<.*?>/g) ?? [];
    expect(tags).toEqual([...new Set(tags)]);
    for (const { turn, end } of items.filter((item) => item.end)) {
      expect(eventKeys).toContain(`turnEnd ${turn}`);
      if (end.error) expect(end.error.message).toContain('3 times in a row');
    }
  }
}
