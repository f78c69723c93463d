import { Optional, UseGuards } from '@nestjs/common';
import {
  AcpAgent,
  NewSession,
  type NewSessionRequest,
  Prompt,
  type PromptContext,
  type PromptRequest,
  type PromptResponse,
  type SessionContext,
} from 'nestjs-acp';
import { CommandsService } from './commands/commands.service.js';
import { ModelService } from './model/model.service.js';
import { PromptSizeGuard } from './prompt-size.guard.js';
import { OFFER } from './session-options.js';

@AcpAgent({ name: 'assistant', title: 'Assistant' })
export class AssistantAgent {
  constructor(
    private readonly commands: CommandsService,
    @Optional() private readonly model?: ModelService,
  ) {}

  @NewSession()
  async newSession(request: NewSessionRequest, { session }: SessionContext): Promise<typeof OFFER> {
    await session.update({
      sessionUpdate: 'available_commands_update',
      availableCommands: this.commands.available,
    });
    return OFFER;
  }

  @Prompt({ embeddedContext: true })
  @UseGuards(PromptSizeGuard)
  prompt(request: PromptRequest, turn: PromptContext): Promise<PromptResponse | string> | string {
    return this.commands.execute(turn) ?? this.model?.answer(turn) ?? `Echo: ${turn.text}`;
  }
}
