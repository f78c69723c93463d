import type { VNode } from 'preact';
import type { AgentConsole } from '../../model/agent-console.js';
import { pageAddress } from '../../model/refusal.js';
import { submitting } from '../controls.js';
import { Code, Json } from '../text/code.js';

/** What the agent says about itself, and a way to call its extension methods. */
export function Agent({ app }: { app: AgentConsole }): VNode {
  const { greeting } = app.link;
  const session = app.workspace.current.value;
  return (
    <div class="about">
      <h3>Address</h3>
      <Code text={pageAddress().replace(/^http/, 'ws')} />
      {session && (
        <>
          <h3>Session id</h3>
          <Code text={session.id} />
        </>
      )}
      <h3>Send a request</h3>
      <RequestForm app={app} />
      {greeting && (
        <>
          <h3>Answer to initialize</h3>
          <Json value={greeting} />
        </>
      )}
    </div>
  );
}

function RequestForm({ app }: { app: AgentConsole }): VNode {
  const { request } = app.workspace;
  const { agent } = app.link;
  const outcome = request.outcome.value;
  return (
    <form onSubmit={submitting(() => agent && void request.send(agent))}>
      <label class="field">
        Method
        <input
          placeholder="_example.com/ping"
          required
          spellcheck={false}
          autocapitalize="off"
          value={request.method.value}
          onInput={({ currentTarget }) => (request.method.value = currentTarget.value)}
        />
      </label>
      <label class="field">
        Params
        <textarea
          placeholder="{}"
          rows={2}
          spellcheck={false}
          value={request.params.value}
          onInput={({ currentTarget }) => (request.params.value = currentTarget.value)}
        />
      </label>
      <button class="button" disabled={!agent}>
        Send request
      </button>
      <output>
        {outcome && 'isWaiting' in outcome && <p class="muted">Waiting…</p>}
        {outcome && 'result' in outcome && <Json value={outcome.result} />}
        {outcome && 'error' in outcome && <p class="notice error">{outcome.error}</p>}
      </output>
    </form>
  );
}
