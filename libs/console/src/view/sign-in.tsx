import type { VNode } from 'preact';
import type { AgentConsole } from '../model/agent-console.js';
import { submitting, textIn } from './controls.js';
import { Icon } from './icon.js';

export function TokenForm({ app, isMain }: { app: AgentConsole; isMain?: boolean }): VNode {
  return (
    <form class="bar" onSubmit={submitting((data) => app.useToken(textIn(data, 'token')))}>
      <label class="field">
        Token
        <input
          name="token"
          type="password"
          autocomplete="off"
          placeholder={isMain ? undefined : 'None'}
          defaultValue={app.token.value}
          ref={isMain ? select : undefined}
        />
      </label>
      <button class={isMain ? 'button primary' : 'button'}>Connect</button>
    </form>
  );
}

/** Takes the conversation's place while the server or the agent wants to know who is there. */
export function SignIn({ app }: { app: AgentConsole }): VNode {
  const offered = app.link.agent && app.link.greeting?.authMethods;
  const methods = (offered ?? []).filter(
    (method) => !('type' in method && method.type === 'terminal'),
  );
  return (
    <div class="sign-in">
      <Icon name="lock" />
      <h2>Sign in</h2>
      <p role="alert">{app.signInReason}</p>
      {methods.map(({ id, name, description }) => (
        <button
          type="button"
          class="button primary"
          title={description ?? undefined}
          onClick={() => void app.signIn(id)}
        >
          {name}
        </button>
      ))}
      <TokenForm key={app.workspace} app={app} isMain />
      <small>The token is sent as a bearer token, and kept until this tab is closed.</small>
    </div>
  );
}

function select(input: HTMLInputElement | null): void {
  queueMicrotask(() => {
    input?.focus();
    input?.select();
  });
}
