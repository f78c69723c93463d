import type { PlanEntry } from '@agentclientprotocol/sdk';
import type { VNode } from 'preact';
import { Disclosure } from '../controls.js';
import { Icon } from '../icon.js';

const STATUSES = {
  pending: ['circle', 'To do'],
  in_progress: ['spinner', 'In progress'],
  completed: ['check', 'Done'],
} as const;

export function Plan({
  entries,
  isRunning,
}: {
  entries: readonly PlanEntry[];
  isRunning: boolean;
}): VNode {
  const done = entries.filter(({ status }) => status === 'completed').length;
  const summary = (
    <>
      <strong>Plan</strong>
      <span class="title muted">
        {entries.find(({ status }) => status === 'in_progress')?.content}
      </span>
      <progress value={done} max={entries.length} aria-hidden="true" />
      <span class="muted">
        {done} of {entries.length}
      </span>
    </>
  );
  const hasRoom = matchMedia('(min-width: 48rem) and (min-height: 40rem)').matches;
  return (
    <Disclosure
      class={`card plan ${isRunning ? '' : 'idle'}`}
      summary={summary}
      isOpen={isRunning && hasRoom}
    >
      {() => (
        <ol>
          {entries.map(({ content, status }) => (
            <li class={status}>
              <Icon name={STATUSES[status]?.[0] ?? 'circle'} />
              <span class="unseen">{STATUSES[status]?.[1] ?? status}: </span>
              {content}
            </li>
          ))}
        </ol>
      )}
    </Disclosure>
  );
}
