import { Optional, UseGuards } from '@nestjs/common';
import {
  AcpAgent,
  ForkSession,
  LoadSession,
  NewSession,
  type NewSessionRequest,
  Prompt,
  type PromptContext,
  type PromptRequest,
  type PromptResponse,
  ResumeSession,
  type SessionContext,
} from 'nestjs-acp';
import { CommandsService } from './commands/commands.service.js';
import { ModelService } from './model/model.service.js';
import { PromptSizeGuard } from './prompt-size.guard.js';
import { OFFER } from './session-options.js';

@AcpAgent({ name: 'assistant', title: 'Assistant', mcp: true })
export class AssistantAgent {
  constructor(
    private readonly commands: CommandsService,
    @Optional() private readonly model?: ModelService,
  ) {}

  @NewSession()
  async newSession(request: NewSessionRequest, context: SessionContext): Promise<typeof OFFER> {
    await this.offerCommands(context);
    return OFFER;
  }

  @LoadSession()
  loadSession(request: object, context: SessionContext): Promise<void> {
    return this.offerCommands(context);
  }

  @ResumeSession()
  resumeSession(request: object, context: SessionContext): Promise<void> {
    return this.offerCommands(context);
  }

  @ForkSession()
  forkSession(request: object, context: SessionContext): Promise<void> {
    return this.offerCommands(context);
  }

  @Prompt({ embeddedContext: true, image: true, whenBusy: 'steer', resumable: true })
  @UseGuards(PromptSizeGuard)
  prompt(request: PromptRequest, turn: PromptContext): Promise<PromptResponse | string> | string {
    return this.commands.execute(turn) ?? this.model?.answer(turn) ?? `Echo: ${turn.text}`;
  }

  /** The client that opens a session may have other capabilities than the one that made it. */
  private offerCommands({ session, capabilities }: SessionContext): Promise<void> {
    const availableCommands = this.commands.availableTo(capabilities);
    return session.update({ sessionUpdate: 'available_commands_update', availableCommands });
  }
}
