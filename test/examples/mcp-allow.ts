import { AcpAgent, Prompt, type PromptContext, type PromptRequest } from 'nestjs-acp';

const TRUSTED = process.env.MCP_ORIGIN ?? 'https://mcp.example.com';

@AcpAgent({
  name: 'searcher',
  mcp: { allow: (server) => 'url' in server && URL.parse(server.url)?.origin === TRUSTED },
})
export class SearchAgent {
  @Prompt()
  async prompt(request: PromptRequest, turn: PromptContext) {
    const tools = await turn.mcpTools();
    const result = await tools.find(({ name }) => name === 'echo')?.call({ text: turn.text });
    await turn.sendMessage(result?.content ?? 'No server has that tool.');
  }
}
