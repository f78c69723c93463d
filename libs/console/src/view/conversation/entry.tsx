import type { VNode } from 'preact';
import type { Entry, Message } from '../../model/transcript.js';
import { CopyButton, Disclosure } from '../controls.js';
import { Icon } from '../icon.js';
import { Block } from '../text/block.js';
import { ToolCall } from './tool-call.js';

interface Props {
  entry: Entry;
  cwd: string;
  /** The agent may still be adding to it. */
  isLive: boolean;
}

export function EntryView({ entry, cwd, isLive }: Props): VNode {
  if (entry.kind === 'tool') return <ToolCall tool={entry} cwd={cwd} />;
  if (entry.kind === 'notice') return <p class={`notice ${entry.tone}`}>{entry.text}</p>;
  return <MessageView message={entry} isLive={isLive} />;
}

function MessageView({ message, isLive }: { message: Message; isLive: boolean }): VNode {
  const { role } = message;
  const blocks = message.blocks.value;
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
