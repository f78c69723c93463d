import type { UnsentPrompt } from 'nestjs-acp/browser';
import type { VNode } from 'preact';
import { nameOf } from '../../model/attachments.js';
import type { Session } from '../../model/session.js';
import { focusComposer } from '../controls.js';
import { IconButton } from '../icon.js';

/** The messages that wait for the running turn, or for the connection. */
export function Queue({ session }: { session: Session }): VNode | null {
  const waiting = session
    .get('unsent')
    .filter(({ status }) => status === 'queued' || status === 'steering');
  if (waiting.length === 0) return null;
  const rowOf = ({ id, content, status }: UnsentPrompt): VNode => {
    const text = content.map((it) => (it.type === 'text' ? it.text : nameOf(it))).join(', ');
    const label =
      status === 'steering' ? 'Steering' : session.isRunning ? 'Queued' : 'Not sent yet';
    const takeBack = (): void => {
      session.takeBack(id);
      focusComposer();
    };
    return (
      <li key={id}>
        <span class="badge">{label}</span>
        <span class="title">{text.slice(0, 500)}</span>
        <IconButton
          icon="edit"
          label="Take back"
          disabled={status === 'steering'}
          onClick={takeBack}
        />
      </li>
    );
  };
  return (
    <ul class="card queue" aria-label="Waiting messages">
      {waiting.map(rowOf)}
    </ul>
  );
}
