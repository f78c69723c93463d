import type { ToolCallContent, ToolCallUpdate } from '@agentclientprotocol/sdk';
import type { VNode } from 'preact';
import { shortPath } from '../../model/scratch-files.js';
import type { Tool } from '../../model/transcript.js';
import { Disclosure } from '../controls.js';
import { Icon } from '../icon.js';
import { Block } from '../text/block.js';
import { Json } from '../text/code.js';
import { Diff } from '../text/diff.js';

const STATUSES = {
  pending: ['circle', 'Pending'],
  in_progress: ['spinner', 'Running'],
  completed: ['check', 'Done'],
  failed: ['close', 'Failed'],
  abandoned: ['close', 'Not finished'],
} as const;

export function ToolCall({ tool, cwd }: { tool: Tool; cwd: string }): VNode {
  const call = tool.call.value;
  const isOver = call.status === 'completed' || call.status === 'failed';
  const status = tool.isAbandoned.value && !isOver ? 'abandoned' : (call.status ?? 'pending');
  const [icon, label] = STATUSES[status];
  const content = call.content ?? [];
  const isNotable =
    status === 'completed' ? content.some(({ type }) => type === 'diff') : content.length > 0;
  const summary = (
    <>
      <Icon name={call.kind ?? 'other'} />
      <span class="title">{call.title ?? call.toolCallId}</span>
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

export function ToolDetails({ call, cwd }: { call: ToolCallUpdate; cwd: string }): VNode {
  const content = call.content ?? [];
  const changed = content.flatMap((item) => (item.type === 'diff' ? item.path : []));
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

function contentOf(item: ToolCallContent, cwd: string): VNode {
  if (item.type === 'diff') return <Diff diff={item} cwd={cwd} />;
  if (item.type !== 'content') return <p class="muted">The console can’t show this {item.type}.</p>;
  // An update replaces the text, where a message only grows.
  return <Block key={item.content} block={item.content} />;
}
