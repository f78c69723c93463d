import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { IconButton } from '../icon.js';

const NEAR_END = 32;
const ABOVE_ANCHOR = 12;

interface Props {
  label: string;
  /** A new value, other than `undefined`, jumps to the end. */
  restart?: unknown;
  children: ComponentChildren;
}

/**
 * Follows its content as it grows, until the user scrolls up or opens something to read it. An element
 * with `data-anchor` is shown from its start, however long it is.
 */
export function Scroller({ label, restart, children }: Props): VNode {
  const frame = useRef<HTMLDivElement>(null);
  const state = useRef({ follows: true, top: 0, anchor: null as Element | null }).current;
  const [isAway, setAway] = useState(false);
  const isAtEnd = (): boolean => {
    const { scrollHeight, scrollTop, clientHeight } = frame.current!;
    return scrollHeight - scrollTop - clientHeight < NEAR_END;
  };
  const jump = (): void => {
    state.follows = true;
    frame.current!.scrollTop = frame.current!.scrollHeight;
    state.top = frame.current!.scrollTop;
    setAway(false);
  };
  const notice = (): void => {
    const { scrollTop } = frame.current!;
    state.follows = isAtEnd() || (state.follows && scrollTop >= state.top);
    state.top = scrollTop;
    setAway(!state.follows);
  };
  const resized = (): void => {
    const box = frame.current!;
    const anchor = box.querySelector('[data-anchor]');
    if (state.anchor && state.anchor !== anchor) [state.follows, state.anchor] = [true, null];
    if (!state.follows) return notice();
    jump();
    if (!anchor || state.anchor) return;
    const hidden = box.getBoundingClientRect().top - anchor.getBoundingClientRect().top;
    if (hidden <= 0) return;
    box.scrollTop -= hidden + ABOVE_ANCHOR;
    state.anchor = anchor;
    notice();
  };

  useLayoutEffect(() => {
    const observer = new ResizeObserver(resized);
    observer.observe(frame.current!);
    observer.observe(frame.current!.firstElementChild!);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    if (restart !== undefined) jump();
  }, [restart]);

  const hold = ({ target }: Event): void => {
    if ((target as Element).closest('[aria-expanded=false], .more')) state.follows = false;
  };
  return (
    <div class="scroller">
      <div
        class="frame"
        ref={frame}
        tabIndex={0}
        role="region"
        aria-label={label}
        onScroll={notice}
        onClickCapture={hold}
      >
        <div class="content">{children}</div>
      </div>
      {isAway && <IconButton icon="down" label="Jump to the latest" onClick={jump} />}
    </div>
  );
}
