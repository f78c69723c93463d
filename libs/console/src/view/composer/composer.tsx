import type { ContentBlock } from '@agentclientprotocol/sdk';
import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { AgentConsole } from '../../model/agent-console.js';
import { attachmentOf } from '../../model/attachments.js';
import { describe } from '../../model/errors.js';
import type { Session } from '../../model/session.js';
import { focusComposer, isRepeat, isTouchScreen } from '../controls.js';
import { Icon, IconButton } from '../icon.js';
import { dataUrl, nameOf } from '../text/block.js';
import { useCommandMenu } from './command-menu.js';
import { Settings, Usage } from './settings.js';

export function Composer({ app, session }: { app: AgentConsole; session: Session }): VNode {
  const { draft, attachments, commands, usage } = session;
  const field = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const menu = useCommandMenu(session);
  const takes = app.link.greeting.value?.agentCapabilities?.promptCapabilities ?? {};
  const takesFiles = takes.image || takes.audio || takes.embeddedContext;
  const isRunning = Boolean(session.turn.value);
  const isEmpty = !draft.value.trim() && attachments.value.length === 0;
  const hint = commands.value.find(({ name }) => draft.value.startsWith(`/${name} `));

  useLayoutEffect(focusComposer, []);

  const attach = (event: Event, files: FileList | null | undefined): void => {
    if (!files?.length) return;
    event.preventDefault();
    Promise.all([...files].map((file) => attachmentOf(file, takes))).then(
      (blocks) => (attachments.value = [...attachments.value, ...blocks]),
      (error: unknown) => (app.alert.value = describe(error)),
    );
    if (picker.current) picker.current.value = '';
  };

  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.isComposing) return;
    if (!menu.takesKey(event)) {
      if (event.key === 'Enter' && !event.shiftKey && !isTouchScreen()) session.send();
      else if (event.key === 'ArrowUp' && !draft.value)
        draft.value = session.transcript.value.lastPrompt;
      else return;
    }
    event.preventDefault();
    // The next key may come before the next frame.
    field.current!.value = draft.value;
  };

  return (
    <div
      class="composer"
      onDragOver={(event) => event.preventDefault()}
      onDrop={(event) => attach(event, event.dataTransfer?.files)}
    >
      {menu.view}
      <Attachments session={session} />
      <div class="growing" data-text={draft.value.slice(0, 5000)}>
        <textarea
          id="prompt"
          ref={field}
          rows={1}
          aria-label="Message"
          aria-controls={menu.view && 'commands'}
          aria-activedescendant={menu.activeId}

          placeholder={
            commands.value.length > 0 ? 'Write a message, or / for commands' : 'Write a message'
          }
          value={draft.value}
          onInput={({ currentTarget }) => (draft.value = currentTarget.value)}
          onKeyDown={onKeyDown}
          onPaste={(event) => takesFiles && attach(event, event.clipboardData?.files)}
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
              onChange={(event) => attach(event, event.currentTarget.files)}
            />
          </>
        )}
        <Settings session={session} />
        {usage.value && <Usage usage={usage.value} />}
        <button
          type="button"
          class={isRunning ? 'send stop' : 'send'}
          aria-label={isRunning ? 'Stop' : 'Send'}
          title={isRunning ? 'Stop (Esc)' : 'Send (Enter)'}
          disabled={!session.connection.value || (isEmpty && !isRunning)}
          onClick={(event) => {
            if (isRepeat(event)) return;
            if (isRunning) session.stop();
            else session.send();
            focusComposer();
          }}
        >
          <Icon name={isRunning ? 'stop' : 'up'} />
        </button>
      </div>
    </div>
  );
}

function Attachments({ session: { attachments } }: { session: Session }): VNode {
  const remove = (block: ContentBlock): void => {
    attachments.value = attachments.value.filter((other) => other !== block);
    focusComposer();
  };
  return (
    <ul class="attachments">
      {attachments.value.map((block) => {
        const name = block.type === 'resource' ? nameOf(block) : block.type;
        return (
          <li key={block}>
            {block.type === 'image' ? <img src={dataUrl(block)} alt="Attached image" /> : name}
            <IconButton icon="close" label={`Remove ${name}`} onClick={() => remove(block)} />
          </li>
        );
      })}
    </ul>
  );
}
