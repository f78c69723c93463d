import type { TranscriptToolCall } from 'nestjs-acp/browser';
import type { VNode } from 'preact';
import { ENDING, REFUSED } from '#portable';
import { shortPath } from '../../model/scratch-files.js';
import { Disclosure } from '../controls.js';
import { Icon } from '../icon.js';
import { Block } from '../text/block.js';
import { Json } from '../text/code.js';
import { Diff } from '../text/diff.js';
import { Terminal } from './terminal.js';

const STATUSES = {
  pending: ['circle', 'Pending'],
  in_progress: ['spinner', 'Running'],
  paused: ['circle', 'Paused'],
  completed: ['check', 'Done'],
  failed: ['close', 'Failed'],
  refused: ['close', 'Refused'],
  cancelled: ['close', 'Not finished'],
  notRun: ['close', 'Not run'],
  unknown: ['close', 'Outcome unknown'],
} as const;

/** Where an entry stands. `current` is of the running turn, and `growing` is the last of those. */
export type Phase = 'past' | 'stopped' | 'current' | 'growing';

interface Props {
  call: TranscriptToolCall;
  cwd: string;
}

function statusOf({ status, _meta }: TranscriptToolCall, phase: Phase): keyof typeof STATUSES {
  if (status === 'completed') return status;
  if (_meta?.[REFUSED] && (phase === 'past' || status !== 'in_progress')) return 'refused';
  const ending = status === 'failed' && _meta?.[ENDING];
  if (ending === 'notRun' || ending === 'unknown') return ending;
  if (phase === 'stopped' || (phase === 'past' && status !== 'failed')) return 'cancelled';
  return status in STATUSES ? status : 'pending';
}

export function ToolCall({ call, cwd, phase }: Props & { phase: Phase }): VNode {
  const status = statusOf(call, phase);
  const [icon, label] = STATUSES[status];
  const content = call.content ?? [];
  const isNotable =
    Boolean(call.terminals) ||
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
      {() => <ToolDetails call={call} cwd={cwd} />}
    </Disclosure>
  );
}

export function ToolDetails({ call, cwd }: Props): VNode {
  const content = call.content ?? [];
  const changed = content.flatMap((item) => ('newText' in item ? item.path : []));
  const places = (call.locations ?? []).filter(({ path }) => !changed.includes(path));
  const raw = Object.entries({ Input: call.rawInput, Output: call.rawOutput });
  return (
    <div class="tool-details">
      {places.map(({ path, line }) => (
        <p class="path" title={path}>
          {shortPath(path, cwd)}
          {line != null && `:${line}`}
        </p>
      ))}
      {content.map((item) => contentOf(item, cwd))}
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

function contentOf(
  item: NonNullable<TranscriptToolCall['content']>[number],
  cwd: string,
): VNode | null {
  // The agent's own terminals are drawn from the call, and the console has none.
  if (item.type === 'terminal') return null;
  if (item.type === 'content') return <Block block={item.content} />;
  if ('newText' in item) return <Diff diff={item} cwd={cwd} />;
  return <p class="muted">The console can’t show this {item.type}.</p>;
}
