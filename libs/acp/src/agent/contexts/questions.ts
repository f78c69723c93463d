import { randomUUID } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import { ExposedError } from '../core/failures.js';
import type { Elicitation, ElicitationResult } from '../api/prompt-context.js';
import type { Turn } from '../core/turn.js';

const ALWAYS: Acp.PermissionOption[] = [
  { optionId: 'allow', name: 'Allow', kind: 'allow_once' },
  { optionId: 'allow_always', name: 'Always allow', kind: 'allow_always' },
  { optionId: 'reject', name: 'Reject', kind: 'reject_once' },
  { optionId: 'reject_always', name: 'Always reject', kind: 'reject_always' },
];
const ONCE = ALWAYS.filter(({ kind }) => kind.endsWith('once'));

/** The offered option that the user picked. A failure, a cancel or any other answer is none. */
export async function pickOption(
  turn: Turn,
  toolCall: Acp.ToolCallUpdate,
  options: Acp.PermissionOption[],
): Promise<Acp.PermissionOption | undefined> {
  try {
    const { outcome } = await turn.ask<Acp.RequestPermissionResponse>(
      'session/request_permission',
      { toolCall, options },
    );
    turn.checkRunning();
    if (outcome.outcome !== 'selected') return undefined;
    return options.find(({ optionId }) => optionId === outcome.optionId);
  } catch (error) {
    if (error instanceof ExposedError) turn.log.warn(`A question was not asked: ${error.message}`);
    return undefined;
  }
}

/** With `remember`, "always" is on offer, and holds for that key. */
export async function askPermission(
  turn: Turn,
  toolCall: Acp.ToolCallUpdate,
  remember?: string,
): Promise<boolean> {
  const decision = remember === undefined ? undefined : turn.decisions.get(remember);
  if (decision !== undefined) return decision;
  const option = await pickOption(turn, toolCall, remember === undefined ? ONCE : ALWAYS);
  const allowed = option?.kind.startsWith('allow') ?? false;
  if (remember !== undefined && option?.kind.endsWith('always'))
    turn.decisions.set(remember, allowed);
  return allowed;
}

/** Every client can show a permission request, so the choices are its options. */
export async function askChoice<Choice extends string>(
  turn: Turn,
  title: string,
  choices: readonly Choice[],
): Promise<Choice | undefined> {
  if (choices.length === 0) return undefined;
  const options = choices.map((name, index): Acp.PermissionOption => ({
    optionId: String(index),
    name,
    kind: 'allow_once',
  }));
  const option = await pickOption(
    turn,
    { toolCallId: randomUUID(), title, kind: 'other' },
    options,
  );
  return option && choices[options.indexOf(option)];
}

export async function elicit(turn: Turn, request: Elicitation): Promise<ElicitationResult> {
  const mode =
    'url' in request
      ? { mode: 'url', elicitationId: request.elicitationId ?? randomUUID() }
      : { mode: 'form' };
  const params = { ...request, ...mode };
  const answer = await turn.ask<Partial<ElicitationResult> | null>('elicitation/create', params);
  if (answer?.action !== 'accept')
    return { action: answer?.action === 'decline' ? 'decline' : 'cancel' };
  return answer.content ? { action: 'accept', content: answer.content } : { action: 'accept' };
}
