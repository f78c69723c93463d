import { Module } from '@nestjs/common';
import { AcpAgent, AcpModule, Prompt, type PromptContext, type PromptRequest } from 'nestjs-acp';

@AcpAgent({ name: 'notes' })
export class NotesAgent {
  @Prompt()
  prompt(request: PromptRequest, turn: PromptContext): string {
    return `Noted: ${turn.text}`;
  }
}

@Module({
  imports: [AcpModule.forRoot({ websocket: true, http: true })],
  providers: [NotesAgent],
})
export class AppModule {}
