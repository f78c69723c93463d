import type { PromptContext } from 'nestjs-acp';
import { ENDING_TEXT } from '#portable';
import { STOP_REASONS } from '../content/outcome.js';
import { errorOutput } from '../content/tool-output.js';
import type { StepNotes } from '../memory/step-notes.js';
import { reserveCallIds } from '../tools/call-ids.js';
import { CallReports } from '../tools/call-reports.js';
import type { Toolbox } from '../tools/toolbox.js';
import type { EarlierCall, EarlierWork } from './earlier-work.js';
import type { StepRecord } from './stored-step.js';

/** Where a later attempt takes the model's work up. */
export interface Resumption {
  /** The steps whose answers are whole. */
  steps: StepRecord[];
  /** Whether the last of them has ended too. */
  hasEnded: boolean;
  /** What comes first: the rest of an answer, the last step's open calls, or what follows a step. */
  next: 'answer' | 'calls' | 'step' | 'stopCheck' | 'end';
  /** The calls to make again. */
  calls: EarlierCall[];
}

interface Means {
  turn: PromptContext;
  tools: Toolbox;
  notes: StepNotes;
}

/** Ends the calls whose outcome is unknown, takes the other open ones over, and tells what is left to do. */
export async function takeUp(earlier: EarlierWork, means: Means): Promise<Resumption> {
  const { turn, tools } = means;
  await reserveCallIds(turn, earlier.steps.flatMap(callIdsOf));
  const last = earlier.steps.at(-1);
  const all = [...earlier.calls.values()];
  // The model can't be asked for more of a step before these have their results.
  const hasCalls = all.some((it) => isOurs(it) && callIdsOf(last).includes(it.part.toolCallId));
  const isWhole = !last || last.finish !== undefined || hasCalls;
  const isLost = (call: EarlierCall): boolean | undefined => {
    if (call.part.providerExecuted) return call.request ? call.isSent : !isWhole;
    return call.hasBegun && !tools.isRepeatable(call.part.toolName);
  };
  const open = all.filter(({ ending }) => !ending);
  const lost = open.filter(isLost);
  const rest = open.filter((call) => !isLost(call));
  for (const call of rest) CallReports.of(turn).adopt(call.part, call);
  await endLost(earlier, lost, means);

  const steps = earlier.steps.slice(0, isWhole ? undefined : -1);
  const found = {
    steps,
    calls: rest.filter(isOurs),
    hasEnded: !hasCalls || last?.finish !== undefined,
  };
  if (STOP_REASONS[last?.finish ?? 'other']) return { ...found, next: 'end' };
  if (found.calls.length > 0) return { ...found, next: 'calls' };
  if (!isWhole || lost.some(({ part }) => part.providerExecuted))
    return { ...found, next: 'answer' };
  if (!last || earlier.sequel) return { ...found, next: 'step' };
  return { ...found, next: hasCalls ? 'stopCheck' : 'end' };
}

/** Tells the user and the model of the calls that were cut. The model also gets the results that no note has. */
async function endLost(
  earlier: EarlierWork,
  lost: EarlierCall[],
  { turn, notes }: Means,
): Promise<void> {
  const results = earlier.unnoted;
  const sends = lost.map((call) => {
    const { toolCallId, toolName, providerExecuted } = call.part;
    const output = errorOutput(ENDING_TEXT.unknown);
    if (providerExecuted) notes.lose([toolCallId, call.request?.approvalId ?? []].flat());
    else results.push({ type: 'tool-result', toolCallId, toolName, output });
    return CallReports.of(turn).endUnknown(call.part, call, call.content);
  });
  for (const result of results) notes.write(result);
  earlier.steps.at(-1)?.parts.push(...results);
  await Promise.all(sends);
}

/** Whether the call waits for this side: to be run, or to be approved. */
function isOurs({ part, request }: EarlierCall): boolean {
  return !part.providerExecuted || request !== undefined;
}

function callIdsOf(step: StepRecord | undefined): string[] {
  return step?.parts.flatMap((part) => (part.type === 'tool-call' ? part.toolCallId : [])) ?? [];
}
