import type { AgentConsole } from '../model/agent-console.js';
import { resolved } from '../model/paths.js';
import type { Layout } from './layout.js';
import type { Files } from './text/file-link.js';

/** Leads from the files that a conversation names to the inspector. */
export function namedFiles(app: AgentConsole, layout: Layout): Files {
  const showing = (choose: () => void) => (): void => {
    choose();
    layout.tab.value = 'Files';
    layout.showInspector(true);
  };
  return {
    get cwd() {
      const session = app.workspace.current.value;
      return session?.folder.value?.root.value || (session?.cwd ?? '');
    },

    opener({ path: named, line }) {
      const path = resolved(named, this.cwd);
      if (!app.link.hosting) {
        const { files } = app.link.belongings;
        return files.has(path) ? showing(() => (files.chosen.value = path)) : undefined;
      }
      const folder = app.workspace.current.value?.folder.value;
      const root = folder?.root.value && resolved('.', folder.root.value);
      if (!root || !`${path}/`.startsWith(`${root}/`)) return undefined;
      return showing(() => (folder.place.value = { path: path.slice(root.length + 1), line }));
    },
  };
}
