import {
  AcpAgent,
  AcpClient,
  InjectAcpClient,
  Prompt,
  type PromptContext,
  type PromptRequest,
} from 'nestjs-acp';

@AcpAgent({ name: 'front' })
export class FrontAgent {
  constructor(@InjectAcpClient('coder') private readonly coder: AcpClient) {}

  @Prompt()
  async prompt(_request: PromptRequest, turn: PromptContext) {
    const session = await this.coder.newSession({ cwd: '/srv/work' });
    return turn.delegate(session).finally(() => session.close());
  }
}
