// For each check of the contract, a mistake that a store's author could make, laid over a sound store.
import { setImmediate, setTimeout } from 'node:timers/promises';
import type { SessionStore } from 'nestjs-acp';

type Fault = (real: SessionStore) => Partial<SessionStore>;

const LONG = 600_000;

/** A store that changes what one method is given. */
const creates =
  (change): Fault =>
  (real) => ({ create: (it) => real.create({ ...it, ...change(it) }) });
const lists =
  (change): Fault =>
  (real) => ({ list: (it) => real.list({ ...it, ...change(it) }) });
const writes =
  (change): Fault =>
  (real) => ({
    write: (key, lease, it) => real.write(key, lease, { ...it, ...change(it) }),
  });

/** A store that replaces the caller's lease with what `pick` makes of the stored one. */
const trusts =
  (pick): Fault =>
  (real) => ({
    async write(key, lease, change) {
      const { epoch, lease: held } = (await real.get(key)) ?? {};
      return real.write(key, { ...lease, ...pick({ epoch, holder: held?.holder }) }, change);
    },
  });

/** Takes the lease, whoever holds it. */
async function seize(real, key, holder, ms) {
  const { epoch, lease } = await real.get(key);
  if (lease) await real.write(key, { holder: lease.holder, epoch }, { leaseMs: 0 });
  return real.acquire(key, holder, ms);
}

/** A store that keeps the history in a list of its own, which `add` appends to. */
const ownHistory =
  (add, { isKept = false } = {}): Fault =>
  (real) => {
    const histories = new Map();
    const of = ({ id }) => histories.get(id) ?? histories.set(id, []).get(id);
    return {
      async write(key, lease, { entries = [], ...change }) {
        const isWritten = await real.write(key, lease, change);
        if (isWritten) await add(() => of(key), entries);
        return isWritten;
      },
      read: async (key, position) => of(key).filter((entry) => entry.position > position),
      async delete(key) {
        if (!isKept) histories.delete(key.id);
        await real.delete(key);
      },
    };
  };
const atOnce = (history, entries) => history().push(...entries);
const later = (history, entries) => setImmediate().then(() => atOnce(history, entries));

/** A store that never forgets the first answer of `get`. */
const cachesGet: Fault = (real) => {
  const cache = new Map();
  return { get: (key) => cache.get(key.id) ?? cache.set(key.id, real.get(key)).get(key.id) };
};

const relays =
  (change): Fault =>
  ({ relay }) => ({
    relay: Object.assign(Object.create(relay), change(relay)),
  });

const asks =
  (change): Fault =>
  (real) => ({ questions: (it) => real.questions({ ...it, ...change(it) }) });

/** A store that looks first, and marks what it has found in a later step. */
const takesLate =
  (name): Fault =>
  (real) => ({
    async [name](agents, limit, ms) {
      const found = await real[name](agents, limit, 0);
      await real[name](agents, limit, ms);
      return found;
    },
  });

const ofAlice = (real, agent, limit = 1000) => real.list({ agent, owner: 'alice', limit });

export const faults: Record<string, Fault> = {
  'gives a new session back, with no lease and no history': creates((it) => ({
    bytes: it.bytes | 0,
  })),
  'finds nothing under a missing key, and makes nothing there': (real) => ({
    acquire: (key, ...rest) => real.create(key as never).then(() => real.acquire(key, ...rest)),
  }),
  'lets one of many callers create a key, whoever the owners are': (real) => ({
    create: async (it) => !(await real.get(it)) && real.create(it).then(() => true),
  }),
  'keeps agents apart': creates(({ agent }) => ({ agent: agent.replace(/x$/, '') })),
  'keeps any string as it was sent, and tells similar ones apart': creates((it) => ({
    cwd: Buffer.from(it.cwd).toString(),
  })),
  'takes a very long id, owner and cwd': creates((it) => ({ cwd: it.cwd.slice(0, 4096) })),
  "lists an owner's summaries, the latest first": (real) => ({
    list: async (query) => (await real.list(query)).reverse(),
  }),
  'pages through ties, even when the last session of a page is deleted': lists(({ after }) => ({
    after: after && { ...after, id: '' },
  })),
  'lists a session by its latest time and cwd': writes(() => ({ cwd: undefined })),
  'deletes a leased session with its history, and frees its key': ownHistory(atOnce, {
    isKept: true,
  }),
  "prunes only the agent's old sessions that nobody holds": (real) => ({
    prune: (agent, time) => real.prune(agent, time + 1),
  }),
  'prunes a backlog in one call': (real) => ({
    async prune(agent) {
      for (const session of await ofAlice(real, agent, 100)) await real.delete(session);
    },
  }),
  'opens again after it was closed': (real) => {
    let isClosed = false;
    return {
      close: async () => void (isClosed = true),
      create: async (session) => !isClosed && real.create(session),
    };
  },

  'gives the session with its lease, and counts the epoch up': (real) => ({
    acquire: (key, ...rest) =>
      real.get(key).then((it) => real.acquire(key, ...rest).then(() => it)),
  }),
  'gives a lease to one of many holders that ask at once': (real) => {
    let last: Promise<any> = Promise.resolve();
    return {
      acquire: async (key, ...rest) =>
        (await real.get(key)).lease
          ? undefined
          : (last = last.then(() => seize(real, key, ...rest))),
    };
  },
  'leaves a lease as it is when another holder asks for it': (real) => ({
    async acquire(key, holder, ms) {
      const held = (await real.get(key)).lease?.holder ?? holder;
      const taken = await real.acquire(key, held, ms);
      return held === holder ? taken : undefined;
    },
  }),
  'gives the next holder, and every reader, what was written last': cachesGet,
  'lets a holder take its lease again, which ends the earlier one': trusts(({ epoch }) => ({
    epoch,
  })),
  'checks both the holder and the epoch of a write': trusts(({ holder }) => holder && { holder }),
  'frees a lease that a write releases': writes(({ leaseMs }) => ({ leaseMs: leaseMs || LONG })),
  'renews an expired lease that nobody else has taken': (real) => ({
    write: async (key, ...rest) => Boolean((await real.get(key)).lease) && real.write(key, ...rest),
  }),
  'hands an expired lease over, and refuses its old holder from then on': (real) => ({
    async write(key, lease, change) {
      // It checks the lease only while somebody holds one.
      const epoch = (await real.get(key)).lease
        ? lease.epoch
        : (await real.acquire(key, lease.holder, 1)).epoch;
      return real.write(key, { ...lease, epoch }, change);
    },
  }),
  'shows a new holder every write that was accepted before it took over': (real) => ({
    async acquire(key, ...rest) {
      if ((await real.get(key)).lease) return undefined;
      await setImmediate();
      return seize(real, key, ...rest);
    },
  }),
  'changes only the fields that a write gives': writes(({ bytes }) => ({
    bytes: bytes || undefined,
  })),

  'reads the entries past any position, in order': ownHistory((history, entries) => {
    atOnce(history, entries);
    history().sort((a, b) => `${a.position}`.localeCompare(`${b.position}`));
  }),
  "keeps an entry's JSON text to the letter": writes(({ entries }) => ({
    entries: entries.map((it) => ({ ...it, data: JSON.stringify(JSON.parse(it.data)) })),
  })),
  'takes many thousands of entries in one write': writes(({ entries }) => ({
    entries: entries.slice(0, 2 ** 14),
  })),
  'reads in pages of about a megabyte, and a larger entry whole': (real) => ({
    async read(key, position) {
      const page = await real.read(key, position);
      return page.length > 0 ? [...page, ...(await this.read(key, page.at(-1).position))] : page;
    },
  }),
  'keeps the histories of sessions that are written at once apart': (real) => {
    let pending;
    return {
      async write(key, lease, change) {
        pending = change;
        await setImmediate();
        return real.write(key, lease, pending);
      },
    };
  },

  "gives an id's next session nothing of the deleted one": cachesGet,
  "refuses a deleted session's holder when another has leased the id's next session": trusts(
    ({ holder }) => ({ holder }),
  ),
  'leaves nothing of a write that overlaps the deletion': ownHistory(later),
  'shows a write whole or not at all': ownHistory(later),
  'fences each of many writes at once by its own lease': (real) => {
    const results = [];
    return {
      async write(...args) {
        results.push(real.write(...args));
        await setImmediate();
        return (await Promise.all(results)).every(Boolean);
      },
    };
  },
  'never prunes a session that is leased meanwhile': (real) => ({
    async prune(agent) {
      for (const it of await ofAlice(real, agent)) if (!it.isLeased) await real.delete(it);
    },
  }),

  'leaves out no spelling of the directory that a listing asks for': lists(
    ({ cwd, directory }) => ({
      cwd: cwd ?? directory,
    }),
  ),
  'says in a listing which sessions are leased': (real) => ({
    list: async (query) =>
      (await real.list(query)).map((it) => ({ ...it, isLeased: it.isLeased || undefined })),
  }),
  'lists a session as idle once it is neither leased nor due': (real) => ({
    list: async (query) =>
      (await real.list(query)).map((it) => ({ ...it, status: it.isLeased ? it.status : 'idle' })),
  }),
  "pages through every owner's sessions of several agents": (real) => ({
    listAll: (it) => real.listAll({ ...it, after: it.after && { ...it.after, agent: '' } }),
  }),
  'reads a history back from any position, the latest entry first': (real) => ({
    readBack: (key, position, limit) => real.readBack(key, position - 1, limit),
  }),
  'keeps a state apart, as it was sent, until a write gives another': writes(({ state }) => ({
    state: state ?? '{}',
  })),
  "adds up an owner's sessions as they are now": (real) => ({
    async usage(agent, owner) {
      const all = await Promise.all((await ofAlice(real, agent)).map((it) => real.get(it)));
      const bytes = all.reduce((sum, it) => sum + it.bytes + it.data.length + it.info.length, 0);
      return { ...(await real.usage(agent, owner)), bytes };
    },
  }),
  'deletes a session for its owner, and for nobody else': (real) => ({
    deleteOwned: (key, owner) => real.deleteOwned(key, owner.toLowerCase()),
  }),
  "spares another owner's session that takes the id during a deletion": (real) => ({
    delete: (key) => setImmediate().then(() => real.delete(key)),
    async deleteOwned(key, owner) {
      if ((await real.get(key))?.owner !== owner) return;
      await setImmediate();
      await real.delete(key);
    },
  }),

  'lists open questions as they were sent, the oldest first': (real) => ({
    questions: async (query) => (await real.questions(query)).reverse(),
  }),
  "lists one approver's questions, and tells similar names apart": asks(({ approver }) => ({
    approver: approver || undefined,
  })),
  'pages through questions that were asked at once, also as they are answered': asks(
    ({ after }) => ({
      after: after && { ...after, id: '~' },
    }),
  ),
  'closes the questions that a write no longer names, and no others': writes(({ questions }) => ({
    questions: questions ?? [],
  })),
  'lists no question of a session that is neither leased nor due': writes(({ questions }) =>
    questions ? { dueAt: 0 } : {},
  ),
  'finds the session of a question, open or closed, until the session is deleted': (real) => ({
    async findQuestion(id) {
      const key = await real.findQuestion(id);
      const open = key && (await real.questions({ agents: [key.agent], limit: 100 }));
      return open?.some((it) => it.id === id) ? key : undefined;
    },
  }),

  'keeps a status and a dueAt until a write gives others': writes(({ dueAt }) => ({
    dueAt: dueAt ?? undefined,
  })),
  'takes the sessions that are due and not leased, the longest due first': creates((it) => ({
    dueAt: it.dueAt || null,
  })),
  'gives a due session again when its taker has done nothing': (real) => ({
    takeDue: (agents, limit) => real.takeDue(agents, limit, 0),
  }),
  'gives each due session to one of many takers': takesLate('takeDue'),
  'never prunes a session that has a dueAt': (real) => ({
    async prune(agent) {
      for (const it of await ofAlice(real, agent)) if (!it.isLeased) await real.delete(it);
    },
  }),

  "gives a session's events one at a time, in order and as they were sent": writes(
    ({ events }) => ({
      events: events.toSorted((a, b) => a.id.localeCompare(b.id)),
    }),
  ),
  'gives an event again after its time, and counts the attempts': (real) => ({
    settleEvent: (id) => real.settleEvent(id),
  }),
  "lets a failing event hold up its own session's, and no other's": (real) => ({
    settleEvent: (id, retryMs) => real.settleEvent(id, retryMs && 0),
  }),
  'gives each event to one of many takers': takesLate('takeEvents'),
  // An event waits to be let in by the one before, which has meanwhile gone.
  'loses no event that is added while the one before is settled': (real) => {
    let count = 0;
    return {
      write: (key, lease, it) => real.write(key, lease, count++ > 0 ? { ...it, events: [] } : it),
    };
  },
  'stores no event or question of a write that it refuses': (real) => ({
    async write(key, lease, { events, ...change }) {
      const { epoch } = await real.get(key);
      await real.write(key, { ...lease, epoch }, { events, leaseMs: LONG });
      return real.write(key, lease, change);
    },
  }),
  "adds a deletion's event only if it deletes, and keeps the session's others": (real) => ({
    deleteOwned: (key, owner) => real.deleteOwned(key, owner),
  }),
  'adds one event for each session that it prunes': (real) => ({
    prune: (agent, time) => real.prune(agent, time),
  }),

  'relays messages to their recipient, once and in order': relays((relay) => ({
    receive: async (to) => (await relay.receive(to)).reverse(),
  })),
  'relays each message to one of several calls': relays((relay) => {
    let taking;
    return { receive: (to) => (taking ??= relay.receive(to)) };
  }),
  // Its wake-ups take a while, as they do over a network.
  'wakes no listener that has stopped': relays((relay) => ({
    wake: async (topic) => void setTimeout(60).then(() => relay.wake(topic)),
    listen(listener) {
      relay.listen(listener);
      return () => {};
    },
  })),
};
