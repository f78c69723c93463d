import { once } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { AcpAgent, CloseSession, Disconnect, Prompt } from 'nestjs-acp';
import { describe, expect, it, vi } from 'vitest';
import { startApp } from '../support/app.js';
import { never } from '../support/peer.js';
import { call, RawClient, TRANSPORTS } from './support.js';

const ACTIONS = ['quick', 'stream', 'wait', 'deaf', 'fail', 'cancel', 'abort', 'close', 'pause'];
const steps = fc.array(fc.tuple(fc.constantFrom(...ACTIONS), fc.nat(1)), {
  maxLength: 16,
  size: 'max',
});
const ending = fc.constantFrom('cancel', 'close', 'disconnect');
const until = (check) => vi.waitFor(check, { interval: 1, timeout: 20_000 });

describe.each(TRANSPORTS)('any order of prompt, cancel, close and disconnect over %s', (over) => {
  it('answers each request exactly once, behind its updates, and leaves no turn running', async () => {
    const running = new Set();
    const disconnects = [];
    @AcpAgent()
    class BusyAgent {
      @Prompt()
      async prompt(_request, turn) {
        const [kind, id] = turn.text.split(' ');
        running.add(turn);
        try {
          await turn.sendMessage(id);
          if (kind === 'fail') throw new Error('Failed');
          while (kind === 'stream' && !turn.signal.aborted)
            await setImmediate(turn.sendMessage(id));
          if (kind !== 'quick' && !turn.signal.aborted) await once(turn.signal, 'abort');
        } finally {
          running.delete(turn);
          void setImmediate().then(() => turn.sendMessage(id));
        }
        if (kind === 'deaf') await never();
      }

      @CloseSession()
      close() {}

      @Disconnect()
      disconnect(_event, { connection }) {
        disconnects.push(connection.id);
      }
    }
    const { address } = await startApp({
      platform: 'express',
      acp: { cancelGrace: 2 },
      providers: [BusyAgent],
    });

    const property = fc.asyncProperty(steps, ending, async (script, end) => {
      const client = await RawClient.open(over, address);
      const sessions = [await client.newSession(), await client.newSession()];
      const asked = [1, 2];
      async function act(action, sessionId) {
        if (action === 'pause') await setImmediate();
        else if (action === 'cancel') await client.cancel(sessionId);
        else if (action === 'close') asked.push(await client.ask('session/close', { sessionId }));
        else if (action !== 'abort')
          asked.push(await client.prompt(sessionId, `${action} ${asked.length + 1}`));
        else
          await client.send({
            jsonrpc: '2.0',
            method: '$/cancel_request',
            params: { requestId: asked.length },
          });
      }
      const answers = () => client.messages.filter(({ id }) => id > 0).map(({ id }) => id);

      for (const [action, index] of script) await act(action, sessions[index]);
      if (end !== 'disconnect') {
        for (const sessionId of sessions) await act(end, sessionId);
        await until(() => expect(new Set(answers())).toEqual(new Set(asked)));
      }
      if (over === 'http') await call(address, { ...client.on(), method: 'DELETE' });
      client.vanish();
      await until(() => expect([running.size, disconnects.at(-1)]).toEqual([0, client.id]));

      const answered = new Set();
      for (const { id, params } of client.messages) {
        expect(answered).not.toContain(id ?? Number(params.update.content.text));
        if (id !== undefined) answered.add(id);
      }
      expect(new Set(disconnects).size).toBe(disconnects.length);
    });
    await fc.assert(property, {
      seed: 20_260_412,
      numRuns: over === 'ws' ? 100 : 40,
      endOnFailure: true,
    });
  });
});
