import type { SessionStore } from 'nestjs-acp';
import { dueChecks } from './due-checks.js';
import { eventChecks } from './event-checks.js';
import { historyChecks } from './history-checks.js';
import { leaseChecks } from './lease-checks.js';
import { overlapChecks } from './overlap-checks.js';
import { queryChecks } from './query-checks.js';
import { questionChecks } from './question-checks.js';
import { recordChecks } from './record-checks.js';
import { relayChecks } from './relay-checks.js';
import { Subject } from './subject.js';

/** One rule that a session store must keep. */
export interface SessionStoreCheck {
  /** The rule, worded as a test's name. */
  name: string;
  /** Opens a store, checks the rule and closes the store. Rejects if the rule is broken. */
  run: () => Promise<void>;
}

/**
 * The rules of `SessionStore`, as checks for any test runner. Each check calls `createStore` once
 * and files its sessions under an agent name of its own, so all of them can share one database.
 *
 * @example
 * for (const { name, run } of sessionStoreContract(() => new MyStore())) test(name, run);
 */
export function sessionStoreContract(
  createStore: () => SessionStore | Promise<SessionStore>,
): SessionStoreCheck[] {
  const checks = {
    ...recordChecks,
    ...leaseChecks,
    ...historyChecks,
    ...overlapChecks,
    ...queryChecks,
    ...questionChecks,
    ...dueChecks,
    ...eventChecks,
    ...relayChecks,
  };
  return Object.entries(checks).map(([name, check]) => ({
    name,
    async run(): Promise<void> {
      const store = await createStore();
      await store.open?.();
      try {
        await check(new Subject(store));
      } finally {
        await store.close?.();
      }
    },
  }));
}
