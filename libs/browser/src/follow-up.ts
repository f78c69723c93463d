import type * as Acp from '@agentclientprotocol/sdk';
import { RECONNECT, STEERING } from '#portable';
import type { Connection } from './connection.js';
import { AcpConnectionError } from './errors.js';
import type { Outbox } from './outbox.js';
import type { Prompt } from './prompt.js';

export interface FollowUpHost {
  readonly sessionId: string;
  readonly outbox: Outbox;
  /** The agent has it, and will not echo it. */
  taken(): void;
  /** It is back in the queue, or was returned. */
  notTaken(): void;
}

/** Offers a prompt to the running turn. It stays in the outbox until it is in the conversation. */
export function offer(prompt: Prompt, connection: Connection, host: FollowUpHost): void {
  const { sessionId, outbox } = host;
  const isOffered = (): boolean => prompt.status === 'steering' && outbox.prompts.includes(prompt);
  const giveUp = (error: Error | undefined): void => {
    if (!isOffered()) return;
    if (error instanceof AcpConnectionError) outbox.retry(prompt, error);
    else outbox.set(prompt, 'returned', prompt.isStopped ? undefined : error);
    host.notTaken();
  };
  outbox.set(prompt, 'steering');
  // No request would own a turn that the agent started for it.
  const params = prompt.paramsFor(sessionId, { steering: { idleBehavior: 'promptRequired' } });
  connection.call<{ outcome?: string }>(STEERING, params, (error, result) => {
    if (error) return giveUp(error);
    if (result.outcome === 'promptRequired') {
      prompt.note({ mayHaveArrived: false });
      prompt.waitForOwnTurn();
      if (isOffered()) outbox.retry(prompt);
      return host.notTaken();
    }
    prompt.steered.resolve(result.outcome === 'injected' ? 'injected' : 'queued');
    // An agent that reports turn ends also echoes a follow-up, where its handler takes it.
    if (!connection.reportsTurnEnds) return host.taken();
    if (!connection.keepsTurns) return void connection.closed.then(giveUp);
    connection.call<Acp.PromptResponse>(
      RECONNECT.turnResult,
      { sessionId, turn: prompt.id },
      giveUp,
    );
  });
}
