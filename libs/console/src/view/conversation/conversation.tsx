import type { Notice, Question, TranscriptEntry } from 'nestjs-acp/browser';
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { AgentConsole } from '../../model/agent-console.js';
import { describe } from '../../model/errors.js';
import {
  endsEmptyTurn,
  latestPlan,
  openCall,
  turnStart,
  wasStopped,
} from '../../model/latest-turn.js';
import type { Session } from '../../model/session.js';
import { Composer } from '../composer/composer.js';
import { Queue } from '../composer/queue.js';
import { focusComposer } from '../controls.js';
import { EntryView, NoticeView } from './entry.js';
import { Plan } from './plan.js';
import { QuestionView } from './question.js';
import { Scroller } from './scroller.js';

const PAGE = 200;

interface Props {
  app: AgentConsole;
  session: Session;
}

export function Conversation({ app, session }: Props): VNode {
  const sending = session.get('unsent').find(({ status }) => status === 'sending');
  return (
    <>
      <Scroller label="Conversation" restart={sending?.id}>
        <Entries app={app} session={session} />
      </Scroller>
      <div class="dock">
        <LatestPlan app={app} session={session} />
        <Queue session={session} />
        {session.ended.value ? (
          <Ended app={app} session={session} />
        ) : (
          <Composer app={app} session={session} />
        )}
      </div>
    </>
  );
}

function LatestPlan({ app, session }: Props): VNode | null {
  const steps = latestPlan(session.get('entries'), app.link.canSteer);
  return steps.length > 0 ? <Plan entries={steps} isRunning={session.isRunning} /> : null;
}

function Ended({ app, session }: Props): VNode {
  return (
    <div class="ended" role="status">
      <p>
        {session.ended.value}
        {!session.draft.isEmpty && ' What you wrote goes into the new one.'}
      </p>
      <button
        type="button"
        class="button primary"
        onClick={() => void app.workspace.replace(session)}
      >
        Start a new session
      </button>
    </div>
  );
}

function Entries({ app, session }: Props): VNode {
  const [shown, setShown] = useState(PAGE);
  const [entries, answered] = [session.get('entries'), session.get('answered')];
  const questions = [...answered, ...session.get('questions')];
  const { isRunning, notices } = session;
  const failure = session.ended.value ? undefined : session.get('error');
  if (entries.length + questions.length + notices.length === 0 && !failure) {
    if (session.ended.value) return <p />;
    return session.handle.value ? (
      <Welcome app={app} session={session} />
    ) : (
      <p class="notice info">Loading…</p>
    );
  }

  const first = Math.max(0, entries.length - shown);
  const liveFrom = isRunning ? turnStart(entries, app.link.canSteer) : entries.length;
  const callOf = (question: Question): ReturnType<typeof openCall> =>
    question.type === 'permission'
      ? openCall(entries.slice(liveFrom), question.request.toolCall.toolCallId)
      : undefined;
  // A call that waits for permission is shown by its question.
  const asked = new Set<TranscriptEntry | undefined>(questions.map(callOf));
  const noticesAt = (place: number): VNode[] => {
    const isHere = ({ after }: Notice): boolean => Math.min(after, entries.length) === place;
    return notices.filter(isHere).map((notice) => <NoticeView key={notice} notice={notice} />);
  };
  const viewsOf = (entry: TranscriptEntry, offset: number): VNode[] => {
    const index = first + offset;
    const phase = index < liveFrom ? 'past' : index < entries.length - 1 ? 'current' : 'growing';
    const view = endsEmptyTurn(entries, index) ? (
      <p key={index} class="notice info">
        The agent gave no answer.
      </p>
    ) : (
      <EntryView key={index} entry={entry} phase={wasStopped(entries, index) ? 'stopped' : phase} />
    );
    return [...noticesAt(index), ...(asked.has(entry) ? [] : [view])];
  };
  return (
    <div class="entries">
      {first > 0 && (
        <button type="button" class="more" onClick={() => setShown(shown + PAGE)}>
          Show earlier messages
        </button>
      )}
      {[...entries.slice(first).flatMap(viewsOf), ...noticesAt(entries.length)]}
      {failure && <p class="notice error">The session can’t be loaded yet: {describe(failure)}</p>}
      {questions.map((question) => (
        <QuestionView
          key={question.id}
          question={question}
          isAnswered={answered.includes(question)}
          forms={session.forms}
          call={callOf(question)}
          answer={session.handle.value!.answer}
        />
      ))}
      {isRunning && questions.length === 0 && <Working session={session} />}
    </div>
  );
}

function Working({ session }: { session: Session }): VNode | null {
  if (session.get('isStopping')) {
    const when = session.get('isConnected') ? '' : ' as soon as the connection is back';
    return <p class="notice info">Stopping{when}…</p>;
  }
  if (session.approver.value) return null;
  return (
    <p class="working" aria-hidden="true">
      <i />
      <i />
      <i />
    </p>
  );
}

function Welcome({ app, session }: Props): VNode {
  const commands = session.get('commands').slice(0, 8);
  const start = (name: string): void => {
    const { text } = session.draft;
    text.value = `/${name} ${text.value.replace(/^\/\S* ?/, '')}`;
    focusComposer();
  };
  return (
    <div class="welcome">
      <h2>What should {app.agentName} do?</h2>
      {app.link.hosting ? (
        <p class="muted">
          It works on the server, in{' '}
          {app.link.hosting.changes ? 'a folder of this session’s own' : 'your folder'}. The panel
          at the top right shows the files.
        </p>
      ) : (
        <p class="muted">
          It works in <code>{session.cwd}</code>. Files that it asks this page to read or write are
          kept in your browser.
        </p>
      )}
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
