import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { AgentConsole } from '../model/agent-console.js';
import { isAbsolute } from '../model/scratch-files.js';
import type { Session } from '../model/session.js';
import { focusComposer } from './controls.js';
import { Icon, IconButton } from './icon.js';
import { TokenForm } from './sign-in.js';

const MINUTE = 60_000;

interface Props {
  app: AgentConsole;
  /** On a narrow screen the sidebar covers the conversation. */
  close(this: void): void;
}

export function Sidebar({ app, close }: Props): VNode {
  const { connection, greeting } = app.link;
  const cursor = app.sessions.cursor.value;
  const now = useNow();
  const go = (work: Promise<void>): void => {
    close();
    void work.then(() => requestAnimationFrame(focusComposer));
  };
  return (
    <nav class="sidebar" aria-label="Sessions">
      <div class="top">
        <span class="logo">
          <Icon name="logo" />
        </span>
        <h1 class="title">{greeting.value ? app.agentName : 'ACP console'}</h1>
        <span class="muted version">{greeting.value?.agentInfo?.version}</span>
        <IconButton id="close-sessions" icon="close" label="Close the sessions" onClick={close} />
      </div>
      <button
        type="button"
        class="button new"
        disabled={!connection.value}
        onClick={() => go(app.newSession())}
      >
        <Icon name="plus" /> New session
      </button>
      <ul class="items">
        {app.sessions.all.map((session) => (
          <Item
            key={session.id}
            app={app}
            session={session}
            now={now}
            open={() => go(app.open(session))}
          />
        ))}
        {cursor && (
          <li>
            <button type="button" class="more" onClick={() => void app.listSessions(cursor)}>
              Show older sessions
            </button>
          </li>
        )}
      </ul>
      <div class="setup">
        <label class="field">
          Folder for new sessions
          <input
            defaultValue={app.cwd.value}
            spellcheck={false}
            autocapitalize="off"
            onChange={({ currentTarget }) => setFolder(app, currentTarget)}
          />
        </label>
        {!app.isSigningIn && <TokenForm app={app} />}
        {connection.value?.capabilities.auth?.logout && !app.isSigningIn && (
          <button type="button" class="button" onClick={() => void app.signOut()}>
            Sign out
          </button>
        )}
      </div>
    </nav>
  );
}

interface ItemProps {
  app: AgentConsole;
  session: Session;
  now: number;
  open(this: void): void;
}

function Item({ app, session, now, open }: ItemProps): VNode {
  const title = session.title.value || 'Untitled';
  const canDelete = app.link.connection.value?.capabilities.sessionCapabilities?.delete;
  const isWaiting = app.questions.of(session.id).length > 0;
  const remove = (): void => {
    if (session.isBlank || confirm(`Delete “${title}” for good?`)) void app.delete(session);
  };
  return (
    <li>
      <button
        type="button"
        class="item"
        aria-current={session === app.current.value}
        title={title}
        onClick={open}
      >
        <span class="title">{title}</span>
        {isWaiting ? (
          <span class="badge attention">Waiting</span>
        ) : session.turn.value ? (
          <>
            <Icon name="spinner" />
            <span class="unseen">Running</span>
          </>
        ) : (
          <time class="muted">{ago(session.updatedAt.value, now)}</time>
        )}
      </button>
      {canDelete && <IconButton icon="delete" label={`Delete ${title}`} onClick={remove} />}
    </li>
  );
}

function setFolder(app: AgentConsole, input: HTMLInputElement): void {
  const path = input.value.trim();
  input.setCustomValidity(isAbsolute(path) ? '' : 'Enter an absolute path, such as /workspace.');
  if (input.reportValidity()) app.cwd.value = path;
}

function useNow(): number {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), MINUTE);
    return () => clearInterval(timer);
  }, []);
  return now;
}

function ago(time: string | undefined, now: number): string {
  const then = Date.parse(time ?? '');
  const minutes = Math.floor((now - then) / MINUTE);
  if (Number.isNaN(minutes)) return '';
  if (minutes < 60) return minutes < 1 ? 'now' : `${minutes} min`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h`;
  return new Date(then).toLocaleDateString('en', { month: 'short', day: 'numeric' });
}
