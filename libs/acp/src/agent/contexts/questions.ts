import { randomUUID } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import { ExposedError } from '../core/failures.js';
import type { Elicitation, ElicitationResult } from '../api/prompt-context.js';
import { ask, type TurnScope } from './turn-scope.js';

const ONCE: Acp.PermissionOption[] = [
  { optionId: 'allow', name: 'Allow', kind: 'allow_once' },
  { optionId: 'reject', name: 'Reject', kind: 'reject_once' },
];
const ALWAYS: Acp.PermissionOption[] = [
  ONCE[0]!,
  { optionId: 'allow_always', name: 'Always allow', kind: 'allow_always' },
  ONCE[1]!,
  { optionId: 'reject_always', name: 'Always reject', kind: 'reject_always' },
];

/** The offered option that the user picked. A failure, a cancel or any other answer is none. */
export async function pickOption(
  scope: TurnScope,
  toolCall: Acp.ToolCallUpdate,
  options: Acp.PermissionOption[],
): Promise<Acp.PermissionOption | undefined> {
  const { turn, session } = scope;
  try {
    turn.checkRunning();
    const { outcome } = await ask<Acp.RequestPermissionResponse>(
      scope,
      'session/request_permission',
      { toolCall, options },
    );
    turn.checkRunning();
    if (outcome.outcome !== 'selected') return undefined;
    return options.find(({ optionId }) => optionId === outcome.optionId);
  } catch (error) {
    if (error instanceof ExposedError)
      session.environment.log.warn(`A question was not asked: ${error.message}`);
    return undefined;
  }
}

/** With `remember`, "always" is on offer, and holds for that key. */
export async function askPermission(
  scope: TurnScope,
  toolCall: Acp.ToolCallUpdate,
  remember?: string,
): Promise<boolean> {
  const { session } = scope;
  const decision = remember === undefined ? undefined : session.decisions?.get(remember);
  if (decision !== undefined) return decision;
  const option = await pickOption(scope, toolCall, remember === undefined ? ONCE : ALWAYS);
  const allowed = option?.kind.startsWith('allow') ?? false;
  if (option?.kind.endsWith('always')) (session.decisions ??= new Map()).set(remember, allowed);
  return allowed;
}

/** Every client can show a permission request, so the choices are its options. */
export async function askChoice<Choice extends string>(
  scope: TurnScope,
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
    scope,
    { toolCallId: randomUUID(), title, kind: 'other' },
    options,
  );
  return option && choices[options.indexOf(option)];
}

export async function elicit(scope: TurnScope, request: Elicitation): Promise<ElicitationResult> {
  scope.turn.checkRunning();
  const mode =
    'url' in request
      ? { mode: 'url', elicitationId: request.elicitationId ?? randomUUID() }
      : { mode: 'form' };
  const params = { ...request, ...mode };
  const answer = await ask<Partial<ElicitationResult> | null>(scope, 'elicitation/create', params);
  if (answer?.action !== 'accept')
    return { action: answer?.action === 'decline' ? 'decline' : 'cancel' };
  return answer.content ? { action: 'accept', content: answer.content } : { action: 'accept' };
}
