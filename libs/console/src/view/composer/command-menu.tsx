import type { AvailableCommand } from '@agentclientprotocol/sdk';
import { useSignal } from '@preact/signals';
import type { VNode } from 'preact';
import { useLayoutEffect } from 'preact/hooks';
import type { Session } from '../../model/session.js';

const CLOSED = -1;

export interface CommandMenu {
  view: VNode | undefined;
  /** The id of the highlighted command, while the menu is open. */
  activeId: string | undefined;
  /** Whether the key was the menu's. */
  takesKey(event: KeyboardEvent): boolean;
}

/** Completes a slash command as it is typed. */
export function useCommandMenu(session: Session): CommandMenu {
  const draft = session.draft.text;
  // What the user did to the menu holds only for the text that they did it at.
  const moved = useSignal<{ text: string; index: number } | undefined>(undefined);
  const read = (): { matches: AvailableCommand[]; index: number } => ({
    matches: matching(session.get('commands'), draft.value),
    index: moved.value?.text === draft.value ? moved.value.index : 0,
  });
  const move = (index: number): void => void (moved.value = { text: draft.value, index });
  const { matches, index } = read();
  const active = matches[index];
  const activeId = active && `command-${index}`;
  const pick = ({ name }: AvailableCommand): void => void (draft.value = `/${name} `);
  useLayoutEffect(() => {
    if (activeId) document.getElementById(activeId)?.scrollIntoView({ block: 'nearest' });
  }, [activeId]);
  useLayoutEffect(() => {
    if (moved.value?.text !== draft.value) moved.value = undefined;
  });

  const takesKey = ({ key, shiftKey }: KeyboardEvent): boolean => {
    // The page is drawn once a frame, and typing can be faster.
    const { matches, index } = read();
    const command = matches[index];
    if (!command || shiftKey) return false;
    const isComplete = draft.value === `/${command.name}` && !command.input;
    if (key === 'ArrowDown') move((index + 1) % matches.length);
    else if (key === 'ArrowUp') move((index || matches.length) - 1);
    else if (key === 'Escape') move(CLOSED);
    else if (key === 'Tab' || (key === 'Enter' && !isComplete)) pick(command);
    else return false;
    return true;
  };

  const view = active && (
    <ul
      class="commands"
      id="commands"
      role="listbox"
      aria-label="Commands"
      onMouseDown={(event) => event.preventDefault()}
    >
      {matches.map((command, position) => (
        <li
          id={`command-${position}`}
          role="option"
          aria-selected={command === active}
          onClick={() => pick(command)}
        >
          <code>
            /{command.name} <span class="muted">{command.input?.hint}</span>
          </code>
          <span class="muted">{command.description}</span>
        </li>
      ))}
    </ul>
  );
  return { view, activeId, takesKey };
}

/** The exact match, then those that start with what was typed, then those that hold it. */
function matching(commands: readonly AvailableCommand[], text: string): AvailableCommand[] {
  const typed = /^\/(\S*)$/.exec(text)?.[1]?.toLowerCase();
  if (typed === undefined) return [];
  const rank = ({ name }: AvailableCommand): number =>
    name.toLowerCase() === typed ? -1 : Math.sign(name.toLowerCase().indexOf(typed));
  return commands
    .filter(({ name }) => name.toLowerCase().includes(typed))
    .sort((a, b) => rank(a) - rank(b));
}
