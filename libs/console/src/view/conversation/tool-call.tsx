import type { TranscriptToolCall } from 'nestjs-acp/browser';
import type { VNode } from 'preact';
import { ENDING, REFUSED } from '#portable';
import { awaitedApprover } from '../../model/latest-turn.js';
import { Disclosure } from '../controls.js';
import { Icon } from '../icon.js';
import { Block } from '../text/block.js';
import { Json } from '../text/code.js';
import { Diff } from '../text/diff.js';
import { FileLink } from '../text/file-link.js';
import { Terminal } from './terminal.js';

const STATUSES = {
  pending: ['circle', 'Pending'],
  approval: ['lock', 'Waits for approval'],
  in_progress: ['spinner', 'Running'],
  paused: ['circle', 'Paused'],
  completed: ['check', 'Done'],
  failed: ['close', 'Failed'],
  refused: ['close', 'Refused'],
  cancelled: ['close', 'Not finished'],
  notRun: ['close', 'Not run'],
  unknown: ['unknown', 'Outcome unknown'],
} as const;

/** Where an entry stands. `current` is of the running turn, and `growing` is the last of those. */
export type Phase = 'past' | 'stopped' | 'current' | 'growing';

interface Props {
  call: TranscriptToolCall;
}

function statusOf(call: TranscriptToolCall, phase: Phase): keyof typeof STATUSES {
  const { status, _meta } = call;
  if (status === 'completed') return status;
  if (_meta?.[REFUSED] && (phase === 'past' || status !== 'in_progress')) return 'refused';
  const ending = status === 'failed' && _meta?.[ENDING];
  if (ending === 'notRun' || ending === 'unknown') return ending;
  if (phase === 'stopped' || (phase === 'past' && status !== 'failed')) return 'cancelled';
  if (awaitedApprover(call)) return 'approval';
  return status in STATUSES ? status : 'pending';
}

export function ToolCall({ call, phase }: Props & { phase: Phase }): VNode {
  const status = statusOf(call, phase);
  const [icon, label] = STATUSES[status];
  const content = call.content ?? [];
  const isNotable =
    Boolean(call.terminals ?? call.approval?.approver) ||
    (status === 'completed' ? content.some(({ type }) => type === 'diff') : content.length > 0);
  const summary = (
    <>
      <Icon name={call.kind ?? 'other'} />
      <span class="title">{call.title || call.toolCallId}</span>
      <span class={`status ${status}`}>
        <Icon name={icon} />
        {label}
      </span>
    </>
  );
  return (
    <Disclosure class="card tool" summary={summary} isOpen={isNotable}>
      {() => <ToolDetails call={call} />}
    </Disclosure>
  );
}

export function ToolDetails({ call }: Props): VNode {
  const content = call.content ?? [];
  const changed = content.flatMap((item) => ('newText' in item ? item.path : []));
  const places = (call.locations ?? []).filter(({ path }) => !changed.includes(path));
  const raw = Object.entries({ Input: call.rawInput, Output: call.rawOutput });
  return (
    <div class="tool-details">
      {approvalOf(call)}
      {places.map((place) => (
        <p class="path">
          <FileLink place={place} />
        </p>
      ))}
      {content.map(contentOf)}
      {call.terminals?.map((terminal) => (
        <Terminal terminal={terminal} />
      ))}
      {raw.map(
        ([name, value]) =>
          value !== undefined && (
            <Disclosure class="aside" summary={name} isOpen={content.length === 0}>
              {() => <Json value={value} />}
            </Disclosure>
          ),
      )}
    </div>
  );
}

/** An approver's answer. The user knows their own. */
function approvalOf({ approval = {}, content = [] }: TranscriptToolCall): VNode | null {
  const { approver, approved, by, at, reason } = approval;
  if (approver === undefined || approved === undefined) return null;
  const when = at && new Date(at).toLocaleString('en', { dateStyle: 'medium', timeStyle: 'short' });
  // A refused call's own text may have the reason.
  const isTold = content.some(
    (it) =>
      it.type === 'content' && it.content.type === 'text' && it.content.text.endsWith(` ${reason}`),
  );
  return (
    <p class="approval-answer">
      {approved ? 'Approved' : 'Refused'} by <strong>{by ?? approver}</strong>
      {by && ` for ${approver}`}
      {reason && !isTold && `: “${reason}”`} <time class="muted">{when}</time>
    </p>
  );
}

function contentOf(item: NonNullable<TranscriptToolCall['content']>[number]): VNode | null {
  // The agent's own terminals are drawn from the call, and the console has none.
  if (item.type === 'terminal') return null;
  if (item.type === 'content') return <Block block={item.content} />;
  if ('newText' in item) return <Diff diff={item} />;
  return <p class="muted">The console can’t show this {item.type}.</p>;
}
