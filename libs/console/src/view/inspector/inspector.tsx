import type { Signal } from '@preact/signals';
import type { VNode } from 'preact';
import type { AgentConsole } from '../../model/agent-console.js';
import { IconButton } from '../icon.js';
import { Admin } from './admin.js';
import { Agent } from './agent.js';
import { Changes } from './changes.js';
import { Folder } from './folder.js';
import { Messages } from './messages.js';
import { ScratchFiles } from './scratch-files.js';

interface Props {
  app: AgentConsole;
  tab: Signal<string>;
  close(this: void): void;
}

export function Inspector({ app, tab, close }: Props): VNode {
  const { hosting, service, belongings } = app.link;
  const tabs = [
    'Files',
    ...(hosting?.changes ? ['Changes'] : []),
    'Messages',
    'Agent',
    ...(service?.info.isAdmin ? ['Admin'] : []),
  ];
  const shown = tabs.includes(tab.value) ? tab.value : 'Files';
  const onKeyDown = ({ key }: KeyboardEvent): void => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (!step) return;
    tab.value = tabs.at((Math.max(tabs.indexOf(tab.value), 0) + step) % tabs.length)!;
    document.getElementById(`tab-${tab.value}`)!.focus();
  };
  const count = app.knowsUser && !hosting ? belongings.files.paths.length : 0;
  return (
    <aside class={hosting ? 'inspector wide' : 'inspector'} aria-label="Inspector">
      <div class="top">
        <div class="tabs" role="tablist" onKeyDown={onKeyDown}>
          {tabs.map((name) => (
            <button
              key={name}
              type="button"
              role="tab"
              id={`tab-${name}`}
              aria-selected={name === shown}
              tabIndex={name === shown ? 0 : -1}
              onClick={() => (tab.value = name)}
            >
              {name} {name === 'Files' && count > 0 && <span class="badge">{count}</span>}
            </button>
          ))}
        </div>
        <IconButton icon="close" label="Close the inspector" onClick={close} />
      </div>
      <div class="panel" role="tabpanel" aria-labelledby={`tab-${shown}`} tabIndex={-1}>
        <Panel app={app} tab={shown} />
      </div>
    </aside>
  );
}

function Panel({ app, tab }: { app: AgentConsole; tab: string }): VNode {
  const { link, workspace } = app;
  // These two help to find out why the server refuses somebody new.
  const isDiagnostic = tab === 'Messages' || tab === 'Agent';
  if (isDiagnostic ? app.isLocked && app.canSignOut : !app.knowsUser)
    return <p class="empty">This shows once the agent has let you in.</p>;
  if (tab === 'Messages') return <Messages log={link.log} />;
  if (tab === 'Agent') return <Agent app={app} />;
  if (tab === 'Admin') return <Admin service={link.service!} />;
  if (!link.hosting) return <ScratchFiles key={workspace} app={app} />;
  const session = workspace.current.value;
  const folder = session?.folder.value;
  if (!folder || session.ended.value) return <p class="empty">No session is open.</p>;
  const View = tab === 'Changes' ? Changes : Folder;
  return <View key={folder} session={session} folder={folder} />;
}
