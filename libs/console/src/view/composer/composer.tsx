import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { AgentConsole } from '../../model/agent-console.js';
import type { Session } from '../../model/session.js';
import { focusComposer, isTouchScreen } from '../controls.js';
import { Icon, IconButton } from '../icon.js';
import { Attachments } from './attachments.js';
import { useCommandMenu } from './command-menu.js';
import { Settings, Usage } from './settings.js';

interface Props {
  app: AgentConsole;
  session: Session;
}

export function Composer({ app, session }: Props): VNode {
  const { draft } = session;
  const { text } = draft;
  const [commands, usage] = [session.get('commands'), session.get('usage')];
  const field = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const menu = useCommandMenu(session);
  const takes = app.link.capabilities.promptCapabilities ?? {};
  const takesFiles = takes.image || takes.audio || takes.embeddedContext;
  const hint = commands.find(({ name }) => text.value.startsWith(`/${name} `));

  useLayoutEffect(focusComposer, []);
  // The next key may come before the next frame.
  useLayoutEffect(
    () =>
      text.subscribe((value) => {
        if (field.current!.value !== value) field.current!.value = value;
      }),
    [],
  );

  const attach = (event: Event, source: Pick<HTMLInputElement, 'files'> | null): void => {
    if (!source?.files?.length) return;
    // Text that is pasted together with a picture still goes into the field.
    const hasText = event instanceof ClipboardEvent && event.clipboardData!.getData('text/plain');
    if (!hasText) event.preventDefault();
    void draft.attach([...source.files], takes);
    if (picker.current) picker.current.value = '';
  };

  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.isComposing) return;
    if (!menu.takesKey(event)) {
      if (event.key === 'Enter' && !event.shiftKey && !isTouchScreen()) {
        session.send(event.ctrlKey || event.metaKey ? 'steer' : 'prompt');
      } else if (event.key === 'ArrowUp' && !text.value) text.value = session.lastPrompt;
      else return;
    }
    event.preventDefault();
  };

  return (
    <div
      class="composer"
      onDragOver={(event) => event.preventDefault()}
      onDrop={(event) => attach(event, event.dataTransfer)}
    >
      {menu.view}
      <Attachments draft={draft} />
      <div class="growing" data-text={text.value.slice(0, 5000)}>
        <textarea
          id="prompt"
          ref={field}
          rows={1}
          aria-label="Message"
          aria-controls={menu.view && 'commands'}
          aria-activedescendant={menu.activeId}
          placeholder={
            commands.length > 0 ? 'Write a message, or / for commands' : 'Write a message'
          }
          value={text.value}
          onInput={({ currentTarget }) => (text.value = currentTarget.value)}
          onKeyDown={onKeyDown}
          onPaste={(event) => takesFiles && attach(event, event.clipboardData)}
        />
      </div>
      {hint && (
        <p class="hint">
          <code>
            /{hint.name} {hint.input?.hint}
          </code>{' '}
          {hint.description}
        </p>
      )}
      <div class="toolbar">
        {takesFiles && (
          <>
            <IconButton
              icon="attach"
              label="Attach files"
              onClick={() => picker.current!.click()}
            />
            <input
              type="file"
              multiple
              hidden
              ref={picker}
              onChange={(event) => attach(event, event.currentTarget)}
            />
          </>
        )}
        <Settings session={session} />
        {usage && <Usage usage={usage} />}
        <Buttons app={app} session={session} />
      </div>
    </div>
  );
}

/** Stop and Send are two buttons, so that a turn's end can't turn one press into the other. */
function Buttons({ app, session }: Props): VNode {
  const { isRunning, draft } = session;
  const handle = session.handle.value;
  const pressing = (act: () => void) => (): void => {
    act();
    focusComposer();
  };
  return (
    <>
      {isRunning && handle && (
        <button
          type="button"
          class="send stop"
          aria-label="Stop"
          title="Stop (Esc)"
          onClick={pressing(handle.cancel)}
        >
          <Icon name="stop" />
        </button>
      )}
      {isRunning && app.link.canSteer && !draft.isEmpty && (
        <button
          type="button"
          class="button steer"
          title="Give it to the running turn (Ctrl+Enter)"
          disabled={!handle || !draft.canSend}
          onClick={pressing(() => session.send('steer'))}
        >
          Steer
        </button>
      )}
      {(!isRunning || !draft.isEmpty) && (
        <button
          type="button"
          class="send"
          aria-label={isRunning ? 'Queue' : 'Send'}
          title={isRunning ? 'Send it after this turn (Enter)' : 'Send (Enter)'}
          disabled={!handle || !draft.canSend}
          onClick={pressing(() => session.send())}
        >
          <Icon name="up" />
        </button>
      )}
    </>
  );
}
