import { randomUUID } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import type { ToolApproval } from '../../protocol/approval.js';
import type { Elicitation, ElicitationResult } from '../api/prompt-context.js';
import { ExposedError } from '../core/failures.js';
import type { AnswerRecord } from '../core/journal.js';
import { approvalOf, optionIn } from '../core/open-questions.js';
import type { AskOptions } from '../core/turn-question.js';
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
  return optionIn(options, (await answerTo(turn, { toolCall, options }))?.answer);
}

/** With `remember`, "always" is on offer, and holds for that key. An approver decides each time. */
export async function askApproval(
  turn: Turn,
  toolCall: Acp.ToolCallUpdate,
  { remember: given, ...how }: AskOptions & { remember?: string },
): Promise<ToolApproval & { approved: boolean }> {
  if (how.approver !== undefined) checkApprover(turn, how.approver);
  const remember = how.approver === undefined ? given : undefined;
  const decision = remember === undefined ? undefined : turn.decisions.get(remember);
  if (decision !== undefined) return { approved: decision };
  const options = remember === undefined ? ONCE : ALWAYS;
  const record = await answerTo(turn, { toolCall, options }, how);
  const option = optionIn(options, record?.answer);
  const approved = option?.kind.startsWith('allow') ?? false;
  if (remember !== undefined && option?.kind.endsWith('always'))
    turn.decisions.set(remember, approved);
  return { ...(record && approvalOf(record)), approved };
}

function checkApprover(turn: Turn, approver: unknown): void {
  if (typeof approver !== 'string' || approver === '')
    throw new ExposedError('an approver must be a name, such as "managers"');
  if (!turn.hasStarted || !turn.outlivesCaller) {
    throw new ExposedError(
      'only a running turn of a stored session can ask an approver. Set the option `sessions: { store }`.',
    );
  }
}

async function answerTo(
  turn: Turn,
  request: Omit<Acp.RequestPermissionRequest, 'sessionId'>,
  how?: AskOptions,
): Promise<AnswerRecord | undefined> {
  try {
    const record = await turn.ask('session/request_permission', request, how);
    turn.checkRunning();
    return record;
  } catch (error) {
    if (error instanceof ExposedError) turn.log.warn(`A question was not asked: ${error.message}`);
    return undefined;
  }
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
  const record = await turn.ask('elicitation/create', params);
  const answer = record.answer as Partial<ElicitationResult> | null;
  if (answer?.action !== 'accept')
    return { action: answer?.action === 'decline' ? 'decline' : 'cancel' };
  return answer.content ? { action: 'accept', content: answer.content } : { action: 'accept' };
}
