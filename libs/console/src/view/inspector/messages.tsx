import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { WireLog, WireMessage } from '../../model/wire-log.js';
import { Disclosure } from '../controls.js';
import { Scroller } from '../conversation/scroller.js';
import { Icon } from '../icon.js';
import { Code, Json } from '../text/code.js';

const rows = new WeakMap<WireMessage, VNode>();

export function Messages({ log }: { log: WireLog }): VNode {
  const [filter, setFilter] = useState('');
  const wanted = filter.trim().toLowerCase();
  const shown = log.messages.filter(
    ({ method, text }) => !wanted || method.includes(wanted) || text.toLowerCase().includes(wanted),
  );
  return (
    <div class="wire">
      <div class="bar">
        <input
          type="search"
          aria-label="Filter messages"
          placeholder="Filter"
          value={filter}
          onInput={({ currentTarget }) => setFilter(currentTarget.value)}
        />
        <button type="button" class="button" onClick={() => log.clear()}>
          Clear
        </button>
      </div>
      <Scroller label="Raw messages">
        {shown.length === 0 && <p class="empty">No messages.</p>}
        {shown.map(rowOf)}
      </Scroller>
    </div>
  );
}

function rowOf(message: WireMessage): VNode {
  const row = rows.get(message) ?? <Row key={message.key} message={message} />;
  rows.set(message, row);
  return row;
}

function Row({ message }: { message: WireMessage }): VNode {
  const { direction, method, detail, time, isError, text, omitted } = message;
  const summary = (
    <>
      <Icon name={direction === 'sent' ? 'up' : 'down'} />
      <span class="unseen">{direction}</span>
      <span class="title">
        {method} <span class="muted">{detail}</span>
      </span>
      <time class="muted">{time.toTimeString().slice(0, 8)}</time>
    </>
  );
  return (
    <Disclosure class={`${direction} ${isError ? 'failed' : ''}`} summary={summary}>
      {() =>
        omitted ? (
          <Code text={`${text}… (${omitted} more characters)`} />
        ) : (
          <Json value={JSON.parse(text)} />
        )
      }
    </Disclosure>
  );
}
