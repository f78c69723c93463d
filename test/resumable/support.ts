import { Injectable } from '@nestjs/common';
import { AcpSessions, memoryStore, OnSessionEvent } from 'nestjs-acp';
import { restartTurns } from 'nestjs-acp/testing';
import { onTestFinished } from 'vitest';
import { agentOf } from '../agent/support.js';
import { pausable } from '../sessions/pausable-store.js';
import { startApp } from '../support/app.js';

export const findUser = (id) => ({ id, isFound: true });

/** A provider that gives these types of events to `handle`. */
export function listener(handle, ...types) {
  class Listener {
    take(event) {
      return handle(event);
    }
  }
  const all = types.length > 0 ? types : ['question', 'answer', 'turnEnd', 'delete'];
  (OnSessionEvent as any)(...all)(Listener.prototype, 'take', {});
  Injectable()(Listener);
  return Listener;
}

/** One replica of an app whose resumable agent has this prompt handler. */
export async function replica(shared, onPrompt, options: any = {}) {
  const {
    sessions,
    promptOptions,
    onEvent,
    handlers,
    providers = [],
    platform,
    before: _,
    ...acp
  } = options;
  const link = pausable(shared);
  const agent = agentOf({
    onPrompt: (request, turn) => onPrompt(turn, request),
    promptOptions: { resumable: true, ...promptOptions },
    ...handlers,
  });
  const started = await startApp({
    platform,
    providers: [...providers, ...(onEvent ? [listener(onEvent)] : [])],
    acp: {
      agents: { test: agent },
      sessions: { store: link.store, findUser, ...sessions },
      ...acp,
    },
  });
  onTestFinished(link.resume);
  const all = started.app.get(AcpSessions);
  return {
    ...started,
    link,
    sessions: all,
    mine: all.of({ id: 'ada' }),
    as: (id, more?) => started.connect({ user: { id }, ...more }),
    restart: (how?) => restartTurns(started.app, how),
    /** To the others it looks killed, and its leases have run out. */
    async die() {
      link.pause();
      await link.expire();
    },
  };
}

/** One replica, and a client with a session. */
export async function conversation(
  onPrompt,
  { client, store = memoryStore(), ...options }: any = {},
) {
  const app = await replica(store, onPrompt, options);
  const peer = await app.as('ada', client);
  const id = await peer.newSession();
  return { ...app, store, peer, id, session: await app.mine.get(id) };
}

/** A stored session's transcript, a line for each entry. */
export async function linesOf({ mine }, id) {
  const entries = await (await mine.get(id)).transcript();
  return entries.map((it) => {
    if (it.type === 'tool_call')
      return `${it.title}: ${it._meta?.['nestjs-acp/ending'] ?? it.status}`;
    if (it.type === 'turn_end') return `end: ${it.error?.message ?? it.stopReason}`;
    return `${it.role ?? it.type}: ${it.content?.map(({ text, type }) => text ?? type).join('')}`;
  });
}

export const lastLine = async (app, id) => (await linesOf(app, id)).at(-1);

/** Waits for a session's next open question. */
export async function questionIn({ mine }, id) {
  for (;;) {
    const [question] = await (await mine.get(id)).questions();
    if (question) return question;
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
}
