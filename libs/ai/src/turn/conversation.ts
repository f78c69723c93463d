import type { ModelMessage } from 'ai';

/** The messages of one run of the AI SDK, with the follow-ups that came between its steps. */
export class Conversation {
  /** The whole conversation at the start of the latest step. */
  messages: ModelMessage[];
  /** The follow-ups, by how many of the run's own messages came before them. */
  private readonly followUps = new Map<number, ModelMessage[]>();

  constructor(private readonly initial: readonly ModelMessage[]) {
    this.messages = [...initial];
  }

  /** The messages for a step. The AI SDK 7 keeps those of the step before, and 6 starts afresh. */
  atStep(
    start: { messages: ModelMessage[]; responseMessages?: ModelMessage[] },
    followUps: ModelMessage[],
  ): ModelMessage[] {
    const responses = start.responseMessages ?? start.messages.slice(this.initial.length);
    this.followUps.set(responses.length, followUps);
    this.messages = this.after(responses);
    return start.responseMessages ? [...start.messages, ...followUps] : [...this.messages];
  }

  /** The whole conversation, given the messages that the run has produced. */
  after(responses: readonly ModelMessage[]): ModelMessage[] {
    const at = (count: number): ModelMessage[] => this.followUps.get(count) ?? [];
    return [
      ...this.initial,
      ...at(0),
      ...responses.flatMap((message, index) => [message, ...at(index + 1)]),
    ];
  }
}
