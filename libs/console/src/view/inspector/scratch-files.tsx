import type { VNode } from 'preact';
import { useLayoutEffect } from 'preact/hooks';
import type { AgentConsole } from '../../model/agent-console.js';
import { describe } from '../../model/errors.js';
import { resolved, shortPath } from '../../model/paths.js';
import { submitting, textIn } from '../controls.js';
import { Icon } from '../icon.js';
import { type Item, ItemList } from '../item-list.js';

export function ScratchFiles({ app }: { app: AgentConsole }): VNode {
  const { files, folder } = app.link.belongings;
  const { paths, undoable } = files;
  const cwd = app.workspace.current.value?.cwd ?? folder.value;
  // The first file is opened once. After that only the user changes which one is open.
  const chosen = files.chosen.value ?? paths[0];
  const choose = (path: string | undefined): void => void (files.chosen.value = path);
  useLayoutEffect(() => choose(chosen), [chosen]);
  const open = paths.find((path) => path === chosen);
  const itemOf = (path: string): Item => ({
    key: path,
    title: shortPath(path, cwd),
    isCurrent: path === open,
    before: <Icon name="read" />,
    open: () => choose(path),
    remove() {
      files.delete(path);
      if (path === open) choose(undefined);
    },
  });

  const saving = (change: () => void): void => {
    try {
      change();
      app.workspace.alert.clear('file');
    } catch (error) {
      app.workspace.alert.raise('file', describe(error));
    }
  };
  const write = (path: string, text: string): void => saving(() => files.write(path, text));
  const undo = (): void => {
    saving(() => files.undo());
    choose(undoable);
  };
  const create = submitting((data, form) => {
    const path = resolved(textIn(data, 'path').trim(), cwd);
    if (!files.has(path)) write(path, '');
    choose(path);
    form.reset();
    requestAnimationFrame(() => document.getElementById('file-text')?.focus());
  });

  return (
    <div class="files">
      <form class="bar" onSubmit={create}>
        <input
          name="path"
          aria-label="New file’s path"
          placeholder="src/notes.md"
          required
          pattern=".*[^\s\/].*"
          autocomplete="off"
        />
        <button class="button">Add file</button>
      </form>
      {paths.length === 0 && (
        <p class="empty">
          No files yet. The agent can read the files that you add here, and what it writes shows up
          here too.
        </p>
      )}
      <ItemList label="Scratch files" items={paths.map(itemOf)} />
      {undoable !== undefined && (
        <div class="bar undo">
          <p role="status">Deleted {shortPath(undoable, cwd)}</p>
          <button type="button" class="button" onClick={undo}>
            Undo
          </button>
        </div>
      )}
      {open !== undefined && (
        <textarea
          key={open}
          id="file-text"
          aria-label={`Text of ${shortPath(open, cwd)}`}
          spellcheck={false}
          value={files.textOf(open)}
          onInput={({ currentTarget }) => write(open, currentTarget.value)}
        />
      )}
    </div>
  );
}
