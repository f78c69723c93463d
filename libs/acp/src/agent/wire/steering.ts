import type * as Acp from '@agentclientprotocol/sdk';
import { ACTIVITY, STEERING } from '../../protocol/extensions.js';
import { NO_RUNNING_TURN } from '../core/prompt-scheduler.js';
import type { Call } from '../methods/call.js';
import type { Caller } from '../methods/caller.js';
import { startPrompt } from '../methods/detached-prompt.js';
import { always, type Method } from '../methods/method.js';
import { parsedPrompt } from '../methods/prompt.js';
import { namedTurn } from './reconnect.js';

/** Whether the framework serves `_session/steering`. An agent's own handler for it goes first. */
export function steers({ agent: { handlers } }: Caller): boolean {
  return handlers.get('session/prompt')?.prompt?.whenBusy === 'steer' && !handlers.has(STEERING);
}

/**
 * A prompt that is answered once it is in the history, since only then is it known whether the running
 * turn took it. Guards and interceptors see it as a prompt.
 */
export const steering: Method<Acp.PromptRequest> = {
  isServed: steers,
  isLight: true,

  prepare: (call) => call.becomes(parsedPrompt(call.params)),
  skips: always,
  run: () => undefined,
  finish: (call) => steer(call),
};

async function steer(call: Call<Acp.PromptRequest>): Promise<object> {
  const { caller, params } = call;
  const { idleBehavior } = Object(params._meta?.steering) as { idleBehavior?: unknown };
  const submission = startPrompt(call, params, {
    id: namedTurn(call),
    needsTurn: idleBehavior === 'promptRequired',
    // A client that is told of turn ends also wants to know where its follow-up went.
    isEchoed: Boolean(caller.capabilities.meta[ACTIVITY.capability]),
  });
  try {
    const { isJoined } = await submission.inserted;
    return { outcome: isJoined ? 'injected' : 'startedNewTurn' };
  } catch (error) {
    if ((error as Acp.RequestError).data !== NO_RUNNING_TURN) throw error;
    return { outcome: 'promptRequired', ...NO_RUNNING_TURN };
  }
}
