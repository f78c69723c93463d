import { AcpAgent, Prompt, type PromptContext, type PromptRequest } from 'nestjs-acp';

@AcpAgent({ name: 'checklist' })
export class ChecklistAgent {
  @Prompt({ whenBusy: 'steer' })
  async prompt(request: PromptRequest, turn: PromptContext) {
    const steps = [turn.text];
    for (const step of steps) {
      await turn.tool({ title: step, permission: true }, () => 'done');
      for (const { text } of await turn.takeFollowUps()) steps.push(text);
    }
    return `Finished: ${steps.join(', ')}.`;
  }
}
