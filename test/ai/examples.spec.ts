import { memoryStore } from 'nestjs-acp';
import { describe, expect, it, vi } from 'vitest';
import { startApp } from '../support/app.js';
import { built, scratchFolder, startProcess } from '../support/process.js';
import { webServer } from '../mcp/support.js';
import { Page } from './chat-support.js';
import { anthropic, startProvider } from './provider-mocks.js';

describe("the manual's model agents", () => {
  it("ops has the editor's files and MCP servers, asks before a restart, and remembers", async () => {
    const { url, conversations, offered } = await startProvider(
      anthropic('restart', { server: 'db' }),
    );
    const options = {
      cwd: scratchFolder(),
      env: { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: 'k' },
    };
    const first = startProcess([built('examples/model-agent.js')], options);
    const peer = await first.connect();
    const sessionId = await peer.newSession({ mcpServers: [(await webServer()).at('/mcp')] });
    expect(await peer.ask(sessionId, 'Restart db')).toBe('Let me check.Done.');
    expect(offered[0]).toEqual(expect.arrayContaining(['read_file', 'restart', 'echo']));
    expect(peer.calls('session/request_permission')).toMatchObject([
      { toolCall: { title: 'restart', rawInput: { server: 'db' } } },
    ]);
    first.child.stdin.end();
    expect(await first.exited).toEqual({ code: 0, signal: null });

    const later = await startProcess([built('examples/model-agent.js')], options).connect();
    await later.load(sessionId);
    await later.prompt(sessionId, 'Again');
    expect(JSON.stringify(conversations[2])).toContain('db is up again.');
  });

  it('relay is relayed, and the controller streams a turn as useChat reads it', async () => {
    const { model } = await startProvider({ ...anthropic(), hasResult: () => true });
    // The package's own `anthropic` took its address when it was first imported.
    vi.doMock('@ai-sdk/anthropic', () => ({ anthropic: () => model }));
    const { RelayAgent } = await import('../examples/model-relay.js');
    const { ChatController } = await import('../examples/model-chat.js');
    const user = { id: 'ada' };
    const { address } = await startApp({
      platform: 'express',
      providers: [RelayAgent],
      controllers: [ChatController],
      acp: { identify: () => user, sessions: { store: memoryStore() } },
      setup: (app) => app.use((request, response, next) => ((request.user = user), next())),
    });
    const page = new Page(`http://${address}`);
    await page.sendMessage({ text: 'Hi' });
    expect(page.lastMessage.parts).toMatchObject([{ type: 'text', text: 'Done.', state: 'done' }]);
  });
});
