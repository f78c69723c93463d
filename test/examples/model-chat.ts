import { Body, Controller, Get, Param, Post, Req, Res } from '@nestjs/common';
import { AcpSessions } from 'nestjs-acp';
import { pipeUIStream, type PlatformResponse, uiChat } from 'nestjs-acp/ai';

type Request = { user: { id: string } };

@Controller('api/chat')
export class ChatController {
  constructor(private readonly sessions: AcpSessions) {}

  @Post()
  async send(@Req() { user }: Request, @Body() body: { id: string }, @Res() res: PlatformResponse) {
    await pipeUIStream(await uiChat(this.sessions.of(user), body?.id).send(body), res);
  }

  @Get(':id')
  messages(@Req() { user }: Request, @Param('id') id: string) {
    return uiChat(this.sessions.of(user), id).messages();
  }

  @Get(':id/stream')
  async resume(@Req() { user }: Request, @Param('id') id: string, @Res() res: PlatformResponse) {
    await pipeUIStream(await uiChat(this.sessions.of(user), id).resume(), res);
  }

  @Post(':id/stop')
  stop(@Req() { user }: Request, @Param('id') id: string) {
    return uiChat(this.sessions.of(user), id).stop();
  }
}
