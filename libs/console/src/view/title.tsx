import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { AgentConsole } from '../model/agent-console.js';
import type { Session } from '../model/session.js';
import { focusComposer, submitting, textIn } from './controls.js';
import { IconButton } from './icon.js';

/** The open session's title, which the user can change if the agent allows it. */
export function Title({ app, session }: { app: AgentConsole; session: Session }): VNode {
  const [isEditing, setEditing] = useState(false);
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    if (!field.current) return;
    field.current.value = session.title.value;
    field.current.focus();
    field.current.select();
  }, [isEditing]);
  const close = (): void => {
    setEditing(false);
    focusComposer();
  };
  // The field stays open until the agent has the title, so that a refusal loses nothing.
  const save = async (title: string): Promise<void> => {
    if (title && title !== session.title.value) await app.workspace.rename(session, title);
    if (!title || title === session.title.value) close();
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key !== 'Escape' || event.isComposing) return;
    event.preventDefault();
    close();
  };

  if (isEditing) {
    return (
      <form
        class="bar rename"
        onSubmit={submitting((data) => void save(textIn(data, 'name').trim()))}
      >
        <input
          ref={field}
          name="name"
          aria-label="Title"
          autocomplete="off"
          onKeyDown={onKeyDown}
        />
        <button class="button">Save</button>
      </form>
    );
  }
  const canRename = app.link.offers('title') && session.get('isConnected') && !session.ended.value;
  return (
    <>
      <h2 class="title">{session.title.value || 'New session'}</h2>
      {canRename && <IconButton icon="edit" label="Rename" onClick={() => setEditing(true)} />}
    </>
  );
}
