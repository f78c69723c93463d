import fc from 'fast-check';
import { AcpConnectionError } from 'nestjs-acp';
import { FakeAgent } from 'nestjs-acp/testing';
import { expect, it } from 'vitest';
import { cwd, never } from './support.js';

const ACTIONS = [
  'prompt',
  'prompt',
  'ask',
  'cancel',
  'tick',
  'tick',
  'settle',
  'crash',
  'close',
  'resume',
] as const;
const tick = () => new Promise(setImmediate);
const ignore = () => {};

it('in any order of events every turn settles, has only its own text, and is sent at most once', async () => {
  const property = fc.asyncProperty(
    fc.array(fc.constantFrom(...ACTIONS), { maxLength: 25, size: 'max' }),
    async (actions) => {
      const agent = new FakeAgent().replyAlways(async (turn) => {
        await turn.sendMessage(turn.text);
        if (turn.text.startsWith('ask')) await turn.askPermission('Go on');
        await tick();
        await turn.sendMessage('.');
      });
      const client = agent.createClient({
        onPermission: never,
        consumers: [tick],
        logger: { warn: ignore, error: ignore },
      });
      let session = await client.newSession({ cwd });
      const pending = [];
      const wrong = [];
      const failed = (error) => {
        const isExpected = error instanceof AcpConnectionError || /closed|turn/.test(error.message);
        if (!isExpected) wrong.push(error);
      };
      for (const [i, action] of actions.entries()) {
        if (action === 'prompt' || action === 'ask') {
          const own = `${action} ${i}`;
          const check = ({ text, stopReason }) => {
            const possible = stopReason === 'cancelled' ? ['', own, `${own}.`] : [`${own}.`];
            if (!possible.includes(text)) wrong.push({ own, text, stopReason });
          };
          pending.push(session.prompt(own).then(check, failed));
        } else if (action === 'resume') {
          const resumed = client.resumeSession({ sessionId: session.id, cwd });
          pending.push(resumed.then((each) => (session = each), failed));
        } else if (action === 'settle') {
          session.cancel();
          await Promise.all(pending);
        } else if (action === 'close') pending.push(session.close().catch(failed));
        else if (action === 'cancel') session.cancel();
        else if (action === 'crash') agent.crash();
        else await tick();
      }
      await client.close();
      await Promise.all(pending);
      const sent = agent.prompts.map(({ text }) => text);
      expect(wrong).toEqual([]);
      expect(sent).toEqual([...new Set(sent)]);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 100 });
});
