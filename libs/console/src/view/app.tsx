import { useSignalEffect } from '@preact/signals';
import type { VNode } from 'preact';
import { useLayoutEffect, useMemo } from 'preact/hooks';
import type { AgentConsole } from '../model/agent-console.js';
import { Conversation } from './conversation/conversation.js';
import { QuestionView } from './conversation/question.js';
import { focusComposer } from './controls.js';
import { IconButton } from './icon.js';
import { Inspector } from './inspector/inspector.js';
import { Layout } from './layout.js';
import { namedFiles } from './named-files.js';
import { Sidebar } from './sidebar.js';
import { SignIn } from './sign-in.js';
import { FilesContext } from './text/file-link.js';
import { Title } from './title.js';

export function App({ app }: { app: AgentConsole }): VNode {
  const layout = useMemo(() => new Layout(), []);
  const files = useMemo(() => namedFiles(app, layout), []);
  const session = app.isLocked ? undefined : app.workspace.current.value;
  const showsSessions = layout.showsSessions.value;
  const drawer = layout.hasDrawer ? `has-drawer ${showsSessions ? 'shows-sessions' : ''}` : '';
  const showsInspector = layout.inspector.value === 'open';

  useSignalEffect(() => {
    const isAsked =
      app.link.state.value?.questions.length ||
      app.workspace.sessions.all.some(({ status }) => status === 'waiting');
    document.title = `${isAsked ? '● ' : ''}${app.link.greeting ? `${app.agentName} · ` : ''}ACP console`;
  });
  useLayoutEffect(() => {
    const onKeyDown = (event: KeyboardEvent): void => {
      if (event.key !== 'Escape' || event.defaultPrevented || event.isComposing) return;
      if (layout.showsSessions.value) layout.showSessions(false);
      else if (document.activeElement?.closest('.inspector')) layout.showInspector(false);
      else if (!document.activeElement?.matches('input, select, textarea:not(#prompt)')) stop(app);
    };
    addEventListener('keydown', onKeyDown);
    return () => removeEventListener('keydown', onKeyDown);
  }, []);

  return (
    <FilesContext value={files}>
      <div class={`app ${drawer}`}>
        {session && !showsSessions && (
          <button type="button" class="button skip" onClick={focusComposer}>
            Skip to the message field
          </button>
        )}
        <Sidebar app={app} close={() => layout.showSessions(false)} />
        {showsSessions && <div class="shade" onClick={() => layout.showSessions(false)} />}
        <main inert={showsSessions}>
          <header class="top">
            <IconButton
              id="open-sessions"
              icon="menu"
              label="Sessions"
              aria-expanded={showsSessions}
              onClick={() => layout.showSessions(true)}
            />
            {session ? (
              <Title key={session} app={app} session={session} />
            ) : (
              <h2 class="title">Console</h2>
            )}
            <Status app={app} />
            <IconButton
              icon="theme"
              data-toggle
              label="Switch between light and dark"
              onClick={() => layout.switchTheme()}
            />
            <IconButton
              id="open-inspector"
              icon="panel"
              label="Files and raw messages"
              aria-expanded={showsInspector}
              onClick={() => layout.showInspector(!showsInspector)}
            />
          </header>
          <Alerts app={app} />
          {app.link.state.value?.questions.map((question) => (
            <QuestionView
              key={question.id}
              question={question}
              answer={(id, given) => app.link.agent?.answer(id, given) ?? false}
            />
          ))}
          {app.signInReason !== undefined ? (
            <SignIn app={app} />
          ) : (
            session && <Conversation key={session} app={app} session={session} />
          )}
        </main>
        {showsInspector && (
          <Inspector app={app} tab={layout.tab} close={() => layout.showInspector(false)} />
        )}
      </div>
    </FilesContext>
  );
}

function stop({ workspace }: AgentConsole): void {
  const session = workspace.current.value;
  if (session?.isRunning) session.handle.value?.cancel();
}

/** Screen readers hear this change, and not every chunk. */
function Status({ app }: { app: AgentConsole }): VNode {
  const [tone, text] = statusOf(app);
  return (
    <span class={`connection ${tone}`} role="status">
      {text}
    </span>
  );
}

function statusOf({ link, workspace }: AgentConsole): [tone: string, text: string] {
  const problem = link.problem.value;
  const session = workspace.current.value;
  if (problem)
    return problem.reason === 'unreachable' ? ['busy', 'Reconnecting'] : ['off', 'Not connected'];
  if (!link.agent) return ['busy', 'Connecting'];
  if (session?.get('isStopping')) return ['busy', 'Stopping'];
  if (session?.status === 'waiting') return ['busy', 'Waiting for you'];
  if (session?.approver.value) return ['busy', 'Waiting for approval'];
  return ['on', session?.isRunning ? 'Working' : 'Connected'];
}

function Alerts({ app }: { app: AgentConsole }): VNode {
  const problem = app.link.problem.value;
  const { alert } = app.workspace;
  return (
    <>
      {problem && problem.reason !== 'token' && (
        <div class="alert">
          <p role="alert">{problem.message}</p>
          <button type="button" class="button" onClick={() => app.link.tryAgain()}>
            Try again
          </button>
        </div>
      )}
      {alert.text && (
        <div class="alert">
          <p role="alert">{alert.text}</p>
          <IconButton icon="close" label="Dismiss" onClick={() => alert.clear()} />
        </div>
      )}
    </>
  );
}
