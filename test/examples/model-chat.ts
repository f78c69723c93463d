import type { ServerResponse } from 'node:http';
import { Body, Controller, Param, Post, Req, Res } from '@nestjs/common';
import { pipeUIMessageStreamToResponse, type UIMessage } from 'ai';
import { AcpSessions } from 'nestjs-acp';
import { toUIMessageStream } from 'nestjs-acp/ai';

@Controller('chat')
export class ChatController {
  constructor(private readonly sessions: AcpSessions) {}

  @Post(':id')
  async chat(
    @Req() { user }: { user: { id: string } },
    @Param('id') id: string,
    @Body('messages') messages: UIMessage[],
    @Res() response: ServerResponse,
  ) {
    const session = await this.sessions.of(user).get(id);
    const texts = messages.at(-1)?.parts.flatMap((part) => (part.type === 'text' ? part.text : []));
    const stream = toUIMessageStream(session.prompt(texts ?? []));
    await pipeUIMessageStreamToResponse({ response, stream });
  }
}
