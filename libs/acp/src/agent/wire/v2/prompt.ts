import { createHash, randomUUID } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import { noop } from '../../../protocol/async.js';
import { invalidParams } from '../../../protocol/errors.js';
import type { RequestError } from '../../../protocol/sdk.js';
import type { TurnEnd } from '../../api/prompt-context.js';
import type { Call } from '../../methods/call.js';
import { isInserted, startPrompt } from '../../methods/detached-prompt.js';
import { always, type Method } from '../../methods/method.js';
import { parsedPrompt } from '../../methods/prompt.js';
import { namedTurn } from '../reconnect.js';
import { listenerOf } from './session-methods.js';

type PromptRequest = Acp.PromptRequest & { idempotencyKey?: string | null };

const LONGEST_KEY = 255;

/** It is answered once it is in the history. Its turn runs as a call of its own, with the guards. */
export const v2Prompt: Method<PromptRequest> = {
  isServed: always,
  isLight: true,
  skips: always,
  run: () => undefined,
  finish: (call) => submit(call),
};

async function submit(request: Call<PromptRequest>): Promise<object> {
  const { idempotencyKey: key, ...given } = request.params;
  if (key != null && (key === '' || Array.from(key.slice(0, 1000)).length > LONGEST_KEY)) {
    throw invalidParams(`idempotencyKey must have 1 to ${LONGEST_KEY} characters`);
  }
  if (given.prompt.length === 0) throw invalidParams('a prompt needs content');
  // Version 2 lets any kind of block through, but handlers and the history know those of version 1.
  const params = given.prompt.every(({ type }) => type === 'text') ? given : parsedPrompt(given);
  const id = promptId(key, namedTurn(request));
  const { call, inserted, ended } = startPrompt(request, params, {
    id,
    isEchoed: true,
    isKeyed: key != null,
  });
  const listener = listenerOf(call);
  const isFirst = listener !== undefined && !listener.unechoed.has(id);
  if (isFirst && !isInserted(call)) listener.unechoed.add(id);

  const finish = async (end: TurnEnd): Promise<void> => {
    const insertion = await inserted.catch(noop);
    if (!isFirst) return;
    if (!insertion || insertion.isRepeat || call.turn.prompter.isGone || call.turn.hasLeft)
      return void listener.unechoed.delete(id);
    listener.promptEnded(id, call.turn.request.prompt, end, call.turn.wasCut);
  };
  void ended.then(finish, (error: RequestError) => finish({ error: error.toErrorResponse() }));
  await inserted;
  return { messageId: id };
}

/** A repeat has the same id. That is not the key itself, unless the client also named its turn so. */
function promptId(key: string | null | undefined, named: string | undefined): string {
  if (key == null || key === named) return named ?? randomUUID();
  return createHash('sha256').update(key).digest('base64url');
}
