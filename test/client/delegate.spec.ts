import { AcpModule } from 'nestjs-acp';
import { createTestClient } from 'nestjs-acp/testing';
import { firstValueFrom } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { FrontAgent } from '../examples/client-delegate.js';
import { ask, gate, KINDS, never, script, sdkAgent, selected, start } from './support.js';

/** An editor, in front of an agent that delegates to the scripted SDK agent. */
async function chain(kind, editorOptions = {}) {
  const behind = await sdkAgent(kind);
  const coder = {
    name: 'coder',
    transports: [behind.transport],
    onElicitation: () => ({ action: 'decline' as const }),
  };
  const app = await start({
    imports: [AcpModule.forRoot({ shutdownTimeout: 50 }), AcpModule.registerClient(coder)],
    providers: [FrontAgent],
  });
  const editor = await createTestClient(app, editorOptions);
  return { app, behind, editor };
}

describe.each(KINDS)('turn.delegate() to a session over %s', (kind) => {
  it('passes on updates and the stop reason', async () => {
    const { editor } = await chain(kind);
    const result = await editor.prompt(
      script(
        ['count', 500],
        [
          'update',
          { sessionUpdate: 'tool_call', toolCallId: 't', title: 'Read', status: 'completed' },
        ],
        ['stop', 'max_tokens'],
      ),
    );
    expect(result).toMatchObject({
      text: Array.from({ length: 500 }, (_, i) => `${i} `).join(''),
      stopReason: 'max_tokens',
      toolCalls: [{ title: 'Read', status: 'completed' }],
    });
  });

  it('puts permission requests and elicitations to the editor', async () => {
    const accept = { action: 'accept', content: { name: 'Ada' } };
    const { editor } = await chain(kind, {
      permissions: ['always', false],
      onElicitation: () => accept,
    });
    const requestedSchema = { type: 'object', properties: { name: { type: 'string' } } };
    const elicit = [
      'call',
      'elicitation/create',
      { mode: 'form', message: 'Who?', requestedSchema },
    ];
    const { text } = await editor.prompt(script(ask({ title: 'Run' }), ask(), elicit, ['report']));
    expect(JSON.parse(text)).toEqual([selected('always'), selected('no'), accept]);
    expect(editor.permissionRequests[0]).toMatchObject({
      sessionId: editor.session.id,
      toolCall: { title: 'Run' },
    });
  });

  it('passes on a cancel, with a permission request open', async () => {
    const asked = gate();
    const { editor, behind } = await chain(kind, { onPermission: () => (asked.open(), never()) });
    const turn = editor.prompt(script(ask(), ['untilCancelled'], ['report']));
    await asked.opened;
    turn.cancel();
    const { stopReason, text } = await turn;
    expect([stopReason, JSON.parse(text)]).toEqual([
      'cancelled',
      [{ outcome: { outcome: 'cancelled' } }],
    ]);
    expect(behind.calls('session/cancel')).toHaveLength(1);
  });
});

describe('turn.delegate()', () => {
  it("passes on the other agent's error", async () => {
    const { editor } = await chain('websocket');
    await expect(editor.prompt(script(['fail', 429, 'Quota']))).rejects.toMatchObject({
      code: 429,
      message: 'Quota',
    });
  });

  it("keeps the other agent's stderr from the editor when it dies, and goes on", async () => {
    const { editor } = await chain('subprocess');
    await expect(editor.prompt(script(['exit', 1, 'private']))).rejects.toMatchObject({
      code: -32603,
      message: expect.not.stringContaining('private'),
    });
    expect((await editor.prompt('x')).text).toBe('Echo: x');
  });

  it('is cancelled at shutdown, while its client is still open', async () => {
    const { app, editor, behind } = await chain('subprocess');
    const turn = editor.prompt(script(['say', 'a'], ['untilCancelled']));
    await firstValueFrom(turn.updates$);
    await app.close();
    await expect(turn).rejects.toMatchObject({ code: -32800 });
    expect(behind.methods().slice(-2)).toEqual(['session/cancel', 'session/close']);
  });
});
