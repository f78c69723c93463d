import { ENDING_TEXT } from '#portable';
import { STOP_REASONS } from '../content/outcome.js';
import { errorOutput } from '../content/tool-output.js';
import type { StepNotes } from '../memory/step-notes.js';
import type { CallReports } from '../tools/call-reports.js';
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

/** Ends the calls whose outcome is unknown, takes the other open ones over, and tells what is left to do. */
export async function takeUp(
  earlier: EarlierWork,
  { reports, tools, notes }: { reports: CallReports; tools: Toolbox; notes: StepNotes },
): Promise<Resumption> {
  const last = earlier.steps.at(-1);
  const all = [...earlier.calls.values()];
  // The model can't be asked for more of a step before its calls have their results.
  const hasCalls = all.some(({ part, request }) => {
    const isOfLast = last?.parts.some(
      (it) => it.type === 'tool-call' && it.toolCallId === part.toolCallId,
    );
    return isOfLast && (!part.providerExecuted || request);
  });
  let isCut = last !== undefined && !last.finish && !hasCalls;
  const isWhole = !isCut;
  const isCutShort = STOP_REASONS[last?.finish ?? 'other'] !== undefined;
  const results = earlier.unnoted;
  const sends: Promise<void>[] = [];
  const calls: EarlierCall[] = [];
  for (const call of all.filter(({ ending }) => !ending)) {
    const { part, request } = call;
    const { toolCallId, toolName, providerExecuted } = part;
    const open = reports.adopt(part, call);
    const isLost = providerExecuted
      ? request
        ? call.isSent
        : !isWhole
      : call.hasBegun && !tools.isRepeatable(toolName);
    if (!isLost) {
      if (!isCutShort && (!providerExecuted || request)) calls.push(call);
      continue;
    }
    sends.push(reports.endUnknown(open, call.content));
    if (providerExecuted) {
      notes.lose([toolCallId, request?.approvalId ?? []].flat());
      isCut ||= !isCutShort;
    } else
      results.push({
        type: 'tool-result',
        toolCallId,
        toolName,
        output: errorOutput(ENDING_TEXT.unknown),
      });
  }
  for (const result of results) notes.write(result);
  last?.parts.push(...results);
  await Promise.all(sends);

  const steps = earlier.steps.slice(0, isWhole ? undefined : -1);
  const found = { steps, calls, hasEnded: !isWhole || last?.finish !== undefined || !last };
  if (calls.length > 0) return { ...found, next: 'calls' };
  if (isCut) return { ...found, next: 'answer' };
  if (!last || earlier.sequel) return { ...found, next: 'step' };
  return { ...found, next: hasCalls && !isCutShort ? 'stopCheck' : 'end' };
}
