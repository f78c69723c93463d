import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { AgentConsole } from '../../model/agent-console.js';
import type { Session } from '../../model/session.js';
import type { Entry } from '../../model/transcript.js';
import { Composer } from '../composer/composer.js';
import { focusComposer } from '../controls.js';
import { EntryView } from './entry.js';
import { Plan } from './plan.js';
import { QuestionView } from './question.js';
import { Scroller } from './scroller.js';

const PAGE = 200;

interface Props {
  app: AgentConsole;
  session: Session;
}

export function Conversation({ app, session }: Props): VNode {
  const turn = session.turn.value;
  const plan = session.plan.value;
  return (
    <>
      <Scroller label="Conversation" restart={turn?.id}>
        <Entries app={app} session={session} />
      </Scroller>
      <div class="dock">
        {plan.length > 0 && <Plan entries={plan} isRunning={Boolean(turn)} />}
        {session.ended.value ? (
          <div class="ended" role="status">
            <p>{session.ended.value}</p>
            <button type="button" class="button primary" onClick={() => void app.newSession()}>
              Start a new session
            </button>
          </div>
        ) : (
          <Composer app={app} session={session} />
        )}
      </div>
    </>
  );
}

function Entries({ app, session }: Props): VNode {
  const transcript = session.transcript.value;
  const { entries } = transcript;
  const [shown, setShown] = useState(PAGE);
  const questions = app.questions.of(session.id);
  const isRunning = Boolean(session.turn.value);
  if (entries.length + questions.length === 0) {
    if (session.isBlank) return <Welcome app={app} session={session} />;
    return <p class="notice info">{session.ended.value ? '' : 'Loading…'}</p>;
  }

  // A call that waits for permission is shown by its question.
  const asked = questions.map(
    (question) => question.kind === 'permission' && question.request.toolCall.toolCallId,
  );
  const isAsked = (entry: Entry): boolean =>
    entry.kind === 'tool' && asked.includes(entry.call.peek().toolCallId);
  const first = Math.max(0, entries.length - shown);
  const viewOf = (entry: Entry, index: number): VNode | false =>
    !isAsked(entry) && (
      <EntryView
        key={entry}
        entry={entry}
        cwd={session.cwd}
        isLive={isRunning && first + index === entries.length - 1}
      />
    );
  return (
    <div class="entries">
      {first > 0 && (
        <button type="button" class="more" onClick={() => setShown(shown + PAGE)}>
          Show earlier messages
        </button>
      )}
      {entries.slice(first).map(viewOf)}
      {questions.map((question) => (
        <QuestionView key={question.key} question={question} session={session} />
      ))}
      {isRunning && questions.length === 0 && (
        <p class="working" aria-hidden="true">
          <i />
          <i />
          <i />
        </p>
      )}
    </div>
  );
}

function Welcome({ app, session }: Props): VNode {
  const commands = session.commands.value.slice(0, 8);
  const start = (name: string): void => {
    session.draft.value = `/${name} `;
    focusComposer();
  };
  return (
    <div class="welcome">
      <h2>What should {app.agentName} do?</h2>
      <p class="muted">
        It works in <code>{session.cwd}</code>. Files that it asks this page to read or write are
        kept in your browser.
      </p>
      <div class="suggestions">
        {commands.map(({ name, description }) => (
          <button type="button" onClick={() => start(name)}>
            <code>/{name}</code>
            <span class="muted">{description}</span>
          </button>
        ))}
      </div>
    </div>
  );
}
