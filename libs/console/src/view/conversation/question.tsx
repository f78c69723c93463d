import type * as acp from '@agentclientprotocol/sdk';
import type { Question, QuestionAnswer, TranscriptToolCall } from 'nestjs-acp/browser';
import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { FormDrafts } from '../../model/form-drafts.js';
import { focusComposer } from '../controls.js';
import { ElicitationForm } from '../form/elicitation.js';
import { Icon } from '../icon.js';
import { ToolDetails } from './tool-call.js';

/** A click this soon after a question has appeared was aimed at what was there before. */
const UNSEEN_MS = 250;
/** Where the focus is while the user is not writing. */
const IDLE = 'body, .frame, #prompt:placeholder-shown, .send';

interface Props {
  question: Question;
  /** The user has answered, and the agent is not known to have that. */
  isAnswered?: boolean;
  /** What earlier updates said of the call that it is about. */
  call?: TranscriptToolCall;
  forms?: FormDrafts;
  answer(this: void, questionId: string, answer: QuestionAnswer): boolean;
}

export function QuestionView(props: Props): VNode {
  const { question, isAnswered = false, call, forms, answer } = props;
  const { id, type, request } = question;
  const card = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    const element = card.current!;
    // The card takes the focus, not a button, so that a key meant for something else allows nothing.
    if (document.activeElement?.matches(IDLE)) element.focus({ preventScroll: true });
    element.toggleAttribute('data-unseen', true);
    setTimeout(() => element.removeAttribute('data-unseen'), UNSEEN_MS);
    return () => {
      if (!element.contains(document.activeElement)) return;
      // The rest of what is being typed into a form must not become a prompt.
      if (document.activeElement!.matches('input, textarea'))
        element.closest<HTMLElement>('.frame')?.focus();
      else focusComposer();
    };
  }, []);
  const reply = (given: QuestionAnswer): void => {
    if (answer(id, given)) focusComposer();
  };
  return (
    <section
      class="question"
      ref={card}
      tabIndex={-1}
      aria-label={type === 'permission' ? 'Permission request' : 'Question from the agent'}
      data-anchor={isAnswered ? undefined : true}
    >
      {type === 'permission' ? (
        <PermissionForm {...{ request, isAnswered, reply }} known={call} />
      ) : (
        <ElicitationForm
          {...{ request, isAnswered, reply }}
          filled={forms?.of(id) ?? []}
          onFill={(texts) => forms?.keep(id, texts)}
        />
      )}
      {isAnswered && <p class="notice info">Sending your answer…</p>}
    </section>
  );
}

interface PermissionProps {
  request: acp.RequestPermissionRequest;
  known: TranscriptToolCall | undefined;
  isAnswered: boolean;
  reply(this: void, optionId: string): void;
}

function PermissionForm({
  request: { toolCall, options },
  known,
  isAnswered,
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
      <ToolDetails call={call} />
      <div class="actions" hidden={isAnswered}>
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
