import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { IconButton } from './icon.js';

export interface Item {
  key: string;
  title: string;
  isCurrent: boolean;
  before?: VNode;
  after?: VNode;
  open(this: void): void;
  /** Absent if it can't be deleted. */
  remove?(this: void): void;
}

interface Props {
  label: string;
  items: Item[];
  /** A last row, such as a button that shows more. */
  children?: ComponentChildren;
}

/** A list of things to open. Tab stops at only one row, and the arrow keys reach the others. */
export function ItemList({ label, items, children }: Props): VNode {
  const [focused, setFocused] = useState<string>();
  const stop =
    items.find(({ key }) => key === focused) ?? items.find((it) => it.isCurrent) ?? items[0];
  const rowOf = (item: Item): VNode => {
    const { key, title, remove } = item;
    const tabIndex = item === stop ? 0 : -1;
    return (
      <li key={key} onFocusIn={() => setFocused(key)}>
        <button
          type="button"
          class="item"
          aria-current={item.isCurrent}
          title={title}
          tabIndex={tabIndex}
          onClick={item.open}
        >
          {item.before}
          <span class="title">{title}</span>
          {item.after}
        </button>
        {remove && (
          <IconButton
            icon="delete"
            label={`Delete ${title}`}
            tabIndex={tabIndex}
            onClick={remove}
          />
        )}
      </li>
    );
  };
  return (
    <ul class="items" aria-label={label} onKeyDown={moveFocus}>
      {items.map(rowOf)}
      {children && <li>{children}</li>}
    </ul>
  );
}

function moveFocus(event: KeyboardEvent): void {
  const rows = [...(event.currentTarget as Element).children];
  const at = rows.indexOf((event.target as Element).closest('li')!);
  const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: rows.length - 1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  rows[next]?.querySelector('button')!.focus();
}
