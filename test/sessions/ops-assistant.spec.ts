import { describe, expect, it, vi } from 'vitest';
import { AppModule, NightlyCheck } from '../examples/ops-assistant.js';
import { startApp } from '../support/app.js';
import { never } from '../support/peer.js';
import { skipPostgres } from '../support/postgres.js';
import { lazyPostgres } from './support.js';

const postgres = lazyPostgres();

/** Stands for the application's own sign-in. */
function signIn(request, _response, next) {
  request.user = { id: request.headers.authorization };
  next();
}

describe.skipIf(skipPostgres)("the manual's operations assistant", () => {
  it('starts a turn on one replica, and shows and approves it on the other', async () => {
    vi.stubEnv('DATABASE_URL', await (await postgres()).createDatabase());
    const start = () =>
      startApp({
        acp: false,
        platform: 'express',
        imports: [AppModule],
        setup: (app) => app.use(signIn),
      });
    const [first, second] = [await start(), await start()];
    const call = (path, body?, authorization = 'ada') =>
      fetch(`http://${second.address}/assistant${path}`, {
        headers: { authorization, 'content-type': 'application/json' },
        ...(body && { method: 'POST', body: JSON.stringify(body) }),
      });
    const read = async (path): Promise<any> => (await call(path)).json();

    await first.app.get(NightlyCheck).run();
    await expect
      .poll(() => read(''))
      .toMatchObject({ sessions: [{ title: 'Check the servers', status: 'waiting' }] });
    const [{ id }] = (await read('')).sessions;
    const editor = await second.connect({
      headers: { authorization: 'ada' },
      handlers: { 'session/request_permission': never },
    });
    await editor.load(id);
    const [{ id: questionId }] = (await read(`/${id}`)).questions;
    const answer = async (approved, user?) =>
      (await call(`/${id}/answers`, { questionId, approved }, user)).status;
    expect([await answer(true, 'bob'), await answer('maybe'), await answer(undefined)]).toEqual([
      404, 400, 400,
    ]);
    expect([await answer(true), await answer(false)]).toEqual([201, 409]);

    await expect.poll(() => editor.text()).toBe('The web server is up again.');
    await expect
      .poll(() => read(`/${id}`))
      .toMatchObject({
        questions: [],
        transcript: [
          { role: 'user' },
          { status: 'completed' },
          { role: 'agent' },
          { stopReason: 'end_turn' },
        ],
      });
  });
});
