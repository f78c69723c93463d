import { AcpSessions } from 'nestjs-acp';
import { onTestFinished } from 'vitest';
import { agentOf } from '../agent/support.js';
import { startApp } from '../support/app.js';
import { pausable } from './pausable-store.js';
import { emptyStore } from './support.js';

export const MB = 'x'.repeat(1_000_000);

export async function replica(shared, handlers, acp: any = {}) {
  const link = pausable(shared);
  const sessions = { store: link.store, ...acp.sessions };
  const started = await startApp({
    acp: { agents: { test: agentOf(handlers) }, ...acp, sessions },
  });
  onTestFinished(link.resume);
  const as = (id) => started.connect({ user: { id } });
  return { ...started, link, as, mine: started.app.get(AcpSessions).of({ id: 'ada' }) };
}

export async function pair(kind, handlers, acp = {}, postgres?) {
  const open = await emptyStore(kind, postgres);
  return [await replica(open(), handlers, acp), await replica(open(), handlers, acp)];
}
