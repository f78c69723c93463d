import type {
  Notice,
  TranscriptCompaction,
  TranscriptEntry,
  TranscriptMessage,
  TranscriptThought,
  TranscriptTurnEnd,
} from 'nestjs-acp/browser';
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { describe } from '../../model/errors.js';
import { CopyButton, Disclosure } from '../controls.js';
import { Icon } from '../icon.js';
import { Block } from '../text/block.js';
import { type Phase, ToolCall } from './tool-call.js';

const STOP_NOTICES = new Map([
  ['max_tokens', 'The agent reached its limit of tokens.'],
  ['max_turn_requests', 'The agent reached its limit of model requests for one turn.'],
  ['refusal', 'The agent refused to go on.'],
]);

interface Props {
  entry: TranscriptEntry;
  phase: Phase;
}

export function EntryView({ entry, phase }: Props): VNode | null {
  return useMemo(() => {
    if (entry.type === 'plan') return null;
    if (entry.type === 'turn_end') return turnEndOf(entry);
    if (entry.type === 'compaction') return compactionOf(entry, phase);
    if (entry.type === 'tool_call') return <ToolCall call={entry} phase={phase} />;
    return <MessageView message={entry} isLive={phase === 'growing'} />;
  }, [entry, phase]);
}

export function NoticeView({
  notice: { severity, title, description },
}: {
  notice: Notice;
}): VNode {
  const tone = severity === 'error' || severity === 'warning' ? severity : 'info';
  return <p class={`notice ${tone}`}>{[title, description].filter(Boolean).join('\n')}</p>;
}

function turnEndOf({ stopReason, error }: TranscriptTurnEnd): VNode | null {
  if (error) return <p class="notice error">{describe(error)}</p>;
  if (!stopReason || stopReason === 'end_turn') return null;
  if (stopReason === 'cancelled') return <p class="notice info">Stopped.</p>;
  return (
    <p class="notice warning">
      {STOP_NOTICES.get(stopReason) ?? `The turn ended with “${stopReason}”.`}
    </p>
  );
}

function compactionOf({ status, summary, error }: TranscriptCompaction, phase: Phase): VNode {
  if (status === 'in_progress' && phase !== 'past')
    return <p class="notice info">Summarising the earlier conversation…</p>;
  if (status !== 'completed')
    return <p class="notice info">The earlier conversation wasn’t summarised. {error}</p>;
  if (summary.length === 0)
    return <p class="notice info">The earlier conversation was shortened.</p>;
  return (
    <Disclosure class="aside thought" summary="Earlier conversation summarised">
      {() => summary.map((block) => <Block block={block} />)}
    </Disclosure>
  );
}

function MessageView({
  message,
  isLive,
}: {
  message: TranscriptMessage | TranscriptThought;
  isLive: boolean;
}): VNode {
  const role = message.type === 'message' ? message.role : 'thought';
  const blocks = message.content;
  const content = (): VNode[] =>
    blocks.map((block) => <Block block={block} isPlain={role === 'user'} />);
  if (role === 'thought') {
    const summary = (
      <>
        <Icon name="think" />
        {isLive ? 'Thinking' : 'Thought'}
      </>
    );
    return (
      <Disclosure class="aside thought" summary={summary} isOpen={isLive}>
        {content}
      </Disclosure>
    );
  }
  const text = (): string =>
    blocks.map((block) => (block.type === 'text' ? block.text : '')).join('');
  return (
    <article class={`message ${role}`} aria-label={role === 'user' ? 'You' : 'Agent'}>
      {content()}
      {role === 'agent' && !isLive && <CopyButton text={text()} label="Copy message" />}
    </article>
  );
}
