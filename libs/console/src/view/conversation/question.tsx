import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { Permission, Question } from '../../model/questions.js';
import type { Session } from '../../model/session.js';
import { focusComposer, isRepeat } from '../controls.js';
import { Icon } from '../icon.js';
import { ElicitationForm } from './elicitation.js';
import { ToolDetails } from './tool-call.js';

export function QuestionView({
  question,
  session,
}: {
  question: Question;
  session?: Session;
}): VNode {
  const card = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    const element = card.current!;
    const active = document.activeElement;
    // The card takes the focus, not a button, so that a key meant for something else allows nothing.
    const isIdle = active === document.body || active?.matches('#prompt:placeholder-shown, .send');
    if (isIdle) element.focus({ preventScroll: true });
    return () => {
      if (element.contains(document.activeElement)) focusComposer();
    };
  }, []);
  const label = question.kind === 'permission' ? 'Permission request' : 'Question from the agent';
  return (
    <section class="question" ref={card} tabIndex={-1} aria-label={label}>
      {question.kind === 'permission' ? (
        <PermissionForm question={question} session={session!} />
      ) : (
        <ElicitationForm question={question} />
      )}
    </section>
  );
}

function PermissionForm({ question, session }: { question: Permission; session: Session }): VNode {
  const { toolCall, options } = question.request;
  const call = session.transcript.value.completed(toolCall);
  const isChoice = options.filter(({ kind }) => kind === 'allow_once').length > 1;
  return (
    <>
      <p class="eyebrow">
        <Icon name="lock" />
        {isChoice ? 'The agent asks you to choose' : 'The agent asks for permission'}
      </p>
      <h3>{call.title ?? call.toolCallId}</h3>
      <ToolDetails call={call} cwd={session.cwd} />
      <div class="actions">
        {options.map(({ optionId, name, kind }) => (
          <button
            type="button"
            class={kind === 'allow_once' && !isChoice ? 'button primary' : 'button'}
            onClick={(event) =>
              isRepeat(event) || question.answer({ outcome: { outcome: 'selected', optionId } })
            }
          >
            {name}
          </button>
        ))}
      </div>
    </>
  );
}
