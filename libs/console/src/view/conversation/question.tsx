import type * as acp from '@agentclientprotocol/sdk';
import type { Question, QuestionAnswer, TranscriptToolCall } from 'nestjs-acp/browser';
import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { focusComposer } from '../controls.js';
import { ElicitationForm } from '../form/elicitation.js';
import { Icon } from '../icon.js';
import { ToolDetails } from './tool-call.js';

/** A click this soon after a question has appeared was aimed at what was there before. */
const UNSEEN_MS = 250;

interface Props {
  question: Question;
  /** What earlier updates said of the call that it is about. */
  call?: TranscriptToolCall;
  cwd?: string;
  answer(this: void, questionId: string, answer: QuestionAnswer): boolean;
}

export function QuestionView({ question, call, cwd = '', answer }: Props): VNode {
  const card = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    const element = card.current!;
    const active = document.activeElement;
    // The card takes the focus, not a button, so that a key meant for something else allows nothing.
    const isIdle = active === document.body || active?.matches('#prompt:placeholder-shown, .send');
    if (isIdle) element.focus({ preventScroll: true });
    element.toggleAttribute('data-unseen', true);
    setTimeout(() => element.removeAttribute('data-unseen'), UNSEEN_MS);
    return () => {
      if (element.contains(document.activeElement)) focusComposer();
    };
  }, []);
  const reply = (given: QuestionAnswer): boolean => answer(question.id, given);
  const label = question.type === 'permission' ? 'Permission request' : 'Question from the agent';
  return (
    <section class="question" ref={card} tabIndex={-1} aria-label={label}>
      {question.type === 'permission' ? (
        <PermissionForm request={question.request} known={call} cwd={cwd} reply={reply} />
      ) : (
        <ElicitationForm request={question.request} reply={reply} />
      )}
    </section>
  );
}

interface PermissionProps {
  request: acp.RequestPermissionRequest;
  known: TranscriptToolCall | undefined;
  cwd: string;
  reply(this: void, optionId: string): void;
}

function PermissionForm({
  request: { toolCall, options },
  known,
  cwd,
  reply,
}: PermissionProps): VNode {
  const given = Object.entries(toolCall).filter(([, value]) => value != null);
  const call = { ...known, ...Object.fromEntries(given) } as TranscriptToolCall;
  const isChoice = options.filter(({ kind }) => kind === 'allow_once').length > 1;
  return (
    <>
      <p class="eyebrow">
        <Icon name="lock" />
        {isChoice ? 'The agent asks you to choose' : 'The agent asks for permission'}
      </p>
      <h3>{call.title || call.toolCallId}</h3>
      <ToolDetails call={call} cwd={cwd} />
      <div class="actions">
        {options.map(({ optionId, name, kind }) => (
          <button
            type="button"
            class={kind === 'allow_once' && !isChoice ? 'button primary' : 'button'}
            onClick={() => reply(optionId)}
          >
            {name}
          </button>
        ))}
      </div>
    </>
  );
}
