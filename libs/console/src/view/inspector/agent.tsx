import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { AgentConsole } from '../../model/agent-console.js';
import { describe } from '../../model/errors.js';
import { endpoint } from '../../model/socket.js';
import { submitting, textIn } from '../controls.js';
import { Code, Json } from '../text/code.js';

/** What the agent says about itself, and a way to call its extension methods. */
export function Agent({ app }: { app: AgentConsole }): VNode {
  const { greeting } = app.link;
  const session = app.current.value;
  return (
    <div class="about">
      <h3>Address</h3>
      <Code text={endpoint()} />
      {session && (
        <>
          <h3>Session id</h3>
          <Code text={session.id} />
        </>
      )}
      <h3>Send a request</h3>
      <RequestForm app={app} />
      {greeting.value && (
        <>
          <h3>Answer to initialize</h3>
          <Json value={greeting.value} />
        </>
      )}
    </div>
  );
}

function RequestForm({ app }: { app: AgentConsole }): VNode {
  const [outcome, setOutcome] = useState<VNode>();
  const connection = app.link.connection.value;
  const send = async (method: string, params: string): Promise<void> => {
    setOutcome(<p class="muted">Waiting…</p>);
    try {
      setOutcome(
        <Json value={await connection!.agent.request(method, JSON.parse(params || '{}'))} />,
      );
    } catch (error) {
      const cause = error instanceof SyntaxError ? 'The params are not JSON. ' : '';
      setOutcome(<p class="notice error">{cause + describe(error)}</p>);
    }
  };
  return (
    <form
      onSubmit={submitting(
        (data) => void send(textIn(data, 'method').trim(), textIn(data, 'params').trim()),
      )}
    >
      <label class="field">
        Method
        <input
          name="method"
          placeholder="_example.com/ping"
          required
          spellcheck={false}
          autocapitalize="off"
        />
      </label>
      <label class="field">
        Params
        <textarea name="params" placeholder="{}" rows={2} spellcheck={false} />
      </label>
      <button class="button" disabled={!connection}>
        Send request
      </button>
      <output>{outcome}</output>
    </form>
  );
}
