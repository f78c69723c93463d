import { describe, expect, it } from 'vitest';
import { connect, cwd, textOf, unruly } from './support.js';

async function talkTo(fault, options = {}) {
  const updates = [];
  const consumers = [({ update }) => updates.push(update)];
  const client = await connect(unruly(fault), { consumers, ...options });
  return { client, updates, session: await client.newSession({ cwd }) };
}

describe('an unruly agent', () => {
  it('has its banners and other non-messages logged and skipped', async () => {
    const { client, session } = await talkTo('banner');
    expect((await session.prompt('x')).text).toBe('fine');
    expect(client.logs).toHaveLength(5);
    expect(client.logs[0]).toContain('"Welcome to Unruly 2.0!"');
  });

  it('may write a BOM, CRLF and stray spaces', async () => {
    const { client, session } = await talkTo('crlf');
    expect((await session.prompt('x')).text).toBe('fine');
    expect(client.logs).toEqual([]);
  });

  it('may send updates before its session exists and after its turn', async () => {
    const { session, updates } = await talkTo('untimely');
    const observed = [];
    session.updates$.subscribe((update) => observed.push(update));
    expect(session.commands).toMatchObject([{ name: 'plan' }]);
    expect((await session.prompt('x')).text).toBe('in time');
    await expect.poll(() => updates.map(textOf)).toEqual([undefined, 'in time', 'late']);
    expect(observed).toEqual(updates);
  });

  it("has updates that the SDK can't parse delivered as unknown", async () => {
    const { session, updates } = await talkTo('odd');
    expect((await session.prompt('x')).text).toBe('fine');
    expect(updates.slice(0, -1)).toEqual(
      [
        { sessionUpdate: 'hologram', depth: 3 },
        { sessionUpdate: 'agent_message_chunk', content: { type: 'smell' } },
        { sessionUpdate: 'tool_call', title: 7 },
        null,
        undefined,
      ].map((raw) => ({ sessionUpdate: 'unknown', raw })),
    );
  });

  it('may send 10 MB in pieces that split characters', async () => {
    const { session } = await talkTo('huge');
    const { text } = await session.prompt('x');
    expect(text === '€😀'.repeat(1_500_000)).toBe(true);
  });

  it('has a message past the limit reported, and the connection goes on', async () => {
    const { client, session } = await talkTo('huge', { limits: { messageBytes: 1000 } });
    expect((await session.prompt('x')).stopReason).toBe('end_turn');
    expect(client.logs).toEqual([expect.stringContaining('limits.messageBytes (1000)')]);
  });

  it('fails the turn that it answers without a stop reason', async () => {
    const { session } = await talkTo('blank');
    await expect(session.prompt('x')).rejects.toThrow('has no stopReason');
  });

  it('is refused if it speaks another version', async () => {
    await expect(connect(unruly('future'))).rejects.toThrow('protocol version 9');
  });

  it('is given up on if it never answers', async () => {
    await expect(connect(unruly('silent'), { requestTimeout: 100 })).rejects.toThrow(
      'no answer to initialize in requestTimeout (100 ms)',
    );
  });
});
