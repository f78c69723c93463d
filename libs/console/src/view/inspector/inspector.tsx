import type { Signal } from '@preact/signals';
import type { VNode } from 'preact';
import type { AgentConsole } from '../../model/agent-console.js';
import { IconButton } from '../icon.js';
import { Agent } from './agent.js';
import { Files } from './files.js';
import { Messages } from './messages.js';

const TABS = ['Files', 'Messages', 'Agent'];

interface Props {
  app: AgentConsole;
  tab: Signal<string>;
  close(this: void): void;
}

export function Inspector({ app, tab, close }: Props): VNode {
  const onKeyDown = ({ key }: KeyboardEvent): void => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (!step) return;
    tab.value = TABS.at((TABS.indexOf(tab.value) + step) % TABS.length)!;
    document.getElementById(`tab-${tab.value}`)!.focus();
  };
  const count = app.knowsUser ? app.link.belongings.files.paths.length : 0;
  const isHidden = tab.value === 'Files' ? !app.knowsUser : app.isLocked && app.canSignOut;
  const shown = isHidden ? undefined : tab.value;
  return (
    <aside class="inspector" aria-label="Inspector">
      <div class="top">
        <div class="tabs" role="tablist" onKeyDown={onKeyDown}>
          {TABS.map((name) => (
            <button
              type="button"
              role="tab"
              id={`tab-${name}`}
              aria-selected={name === tab.value}
              tabIndex={name === tab.value ? 0 : -1}
              onClick={() => (tab.value = name)}
            >
              {name} {name === 'Files' && count > 0 && <span class="badge">{count}</span>}
            </button>
          ))}
        </div>
        <IconButton icon="close" label="Close the inspector" onClick={close} />
      </div>
      <div class="panel" role="tabpanel" aria-labelledby={`tab-${tab.value}`}>
        {isHidden && <p class="empty">This shows once the agent has let you in.</p>}
        {shown === 'Files' && <Files key={app.workspace} app={app} />}
        {shown === 'Messages' && <Messages log={app.link.log} />}
        {shown === 'Agent' && <Agent app={app} />}
      </div>
    </aside>
  );
}
