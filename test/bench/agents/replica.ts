// A replica whose resumable turn makes a step every 10 ms, and tells the driver of each.
import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import { AcpAgentBuilder, AcpModule, AcpSessions } from 'nestjs-acp';
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';

const [place, role] = process.argv.slice(2);
const store = place.startsWith('postgres') ? postgresStore(place) : sqliteStore(place);

async function work(_, turn) {
  const step = () => (process.send({ at: Date.now() }), sleep(10));
  for (;;) await turn.step('work', step, { repeatable: true });
}

const agents = { bench: new AcpAgentBuilder().onPrompt(work, { resumable: true }).build() };
const module = AcpModule.forRoot({ agents, sessions: { store, findUser: (id) => ({ id }) } });
const app = await NestFactory.createApplicationContext(module, { logger: ['error'] });
app.enableShutdownHooks();
process.on('disconnect', () => process.exit());
if (role === 'spare') process.send({});
else void (await app.get(AcpSessions).of({ id: 'ada' }).create({ cwd: '/work' })).prompt('go');
