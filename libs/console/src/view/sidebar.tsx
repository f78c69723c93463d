import type { Signal } from '@preact/signals';
import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { AgentConsole } from '../model/agent-console.js';
import { isAbsolute } from '../model/paths.js';
import type { Service } from '../model/service.js';
import type { Session } from '../model/session.js';
import { focusComposer } from './controls.js';
import { Icon, IconButton } from './icon.js';
import { type Item, ItemList } from './item-list.js';
import { TokenForm } from './sign-in.js';

const MINUTE = 60_000;

interface Props {
  app: AgentConsole;
  /** On a narrow screen the sidebar covers the conversation. */
  close(this: void): void;
}

export function Sidebar({ app, close }: Props): VNode {
  const { agent, greeting, hosting } = app.link;
  const service = app.isLocked ? undefined : app.link.service;
  const { workspace } = app;
  const { sessions } = workspace;
  const { folder } = app.link.belongings;
  const listed = app.isLocked ? [] : sessions.all;
  const showMore = (): void => {
    sessions.showMore();
    void workspace.refresh();
  };
  const now = useNow();
  const go = (work: Promise<void>): void => {
    close();
    void work.then(() => requestAnimationFrame(focusComposer));
  };
  const itemOf = (session: Session): Item => {
    const title = session.title.value || 'Untitled';
    const remove = (): void => {
      const isEmpty = session.isBlank && session.draft.isEmpty;
      const files = hosting?.changes ? ' and its files' : '';
      if (isEmpty || confirm(`Delete “${title}”${files} for good?`)) void workspace.delete(session);
    };
    return {
      key: session.id,
      title,
      isCurrent: session === workspace.current.value,
      after: markOf(session, now),
      open: () => go(workspace.open(session)),
      remove: agent && app.link.offers('delete') ? remove : undefined,
    };
  };
  return (
    <nav class="sidebar" aria-label="Sessions">
      <div class="top">
        <span class="logo">
          <Icon name="logo" />
        </span>
        <h1 class="title">{greeting ? app.agentName : 'ACP console'}</h1>
        <span class="muted version">{greeting?.agentInfo?.version}</span>
        <IconButton id="close-sessions" icon="close" label="Close the sessions" onClick={close} />
      </div>
      <button
        type="button"
        class="button new"
        disabled={!agent}
        onClick={() => go(workspace.newSession())}
      >
        <Icon name="plus" /> New session
      </button>
      <ItemList label="Your sessions" items={listed.map(itemOf)}>
        {!app.isLocked && sessions.hasMore.value && (
          <button type="button" class="more" onClick={showMore}>
            Show older sessions
          </button>
        )}
      </ItemList>
      <div class="setup">
        {service && service.info.agents.length > 1 && <Agents service={service} />}
        {app.knowsUser && !hosting && (
          <label class="field" key={folder}>
            Folder for new sessions
            <input
              defaultValue={folder.value}
              spellcheck={false}
              autocapitalize="off"
              onChange={({ currentTarget }) => setFolder(folder, currentTarget)}
            />
          </label>
        )}
        {service?.info.user && (
          <p class="user">
            Signed in as <strong>{service.info.user}</strong>
          </p>
        )}
        {app.signInReason === undefined && !service && <TokenForm key={workspace} app={app} />}
        {app.canSignOut && (
          <button
            type="button"
            class="button"
            title={`Also deletes your drafts ${hosting ? '' : 'and scratch files '}from this browser`}
            onClick={() => void app.signOut()}
          >
            Sign out
          </button>
        )}
      </div>
    </nav>
  );
}

function Agents({ service }: { service: Service }): VNode {
  return (
    <div class="field" role="group" aria-labelledby="agents">
      <span id="agents">Agents</span>
      <div class="agents">
        {service.info.agents.map(({ name, path, isCurrent }) => (
          <button
            type="button"
            class="button"
            aria-current={isCurrent}
            onClick={() => isCurrent || service.switchTo(path)}
          >
            {name}
          </button>
        ))}
      </div>
    </div>
  );
}

function markOf(session: Session, now: number): VNode {
  if (session.status === 'waiting' || session.approver.value)
    return <span class="badge attention">Waiting</span>;
  if (!session.isRunning) return <time class="muted">{ago(session.updatedAt.value, now)}</time>;
  return (
    <>
      <Icon name="spinner" />
      <span class="unseen">Running</span>
    </>
  );
}

function setFolder(folder: Signal<string>, input: HTMLInputElement): void {
  const path = input.value.trim();
  input.setCustomValidity(isAbsolute(path) ? '' : 'Enter an absolute path, such as /workspace.');
  if (input.reportValidity()) folder.value = path;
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
