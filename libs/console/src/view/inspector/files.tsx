import type { VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import type { AgentConsole } from '../../model/agent-console.js';
import { describe } from '../../model/errors.js';
import { isAbsolute, normalized, shortPath } from '../../model/scratch-files.js';
import { submitting, textIn } from '../controls.js';
import { Icon, IconButton } from '../icon.js';

export function Files({ app }: { app: AgentConsole }): VNode {
  const { files, folder } = app.link.belongings;
  const { paths } = files;
  const cwd = app.workspace.current.value?.cwd ?? folder.value;
  // The first file is opened once. After that only the user changes which one is open.
  const [chosen = paths[0], choose] = useState<string>();
  useLayoutEffect(() => choose(chosen), [chosen]);
  const open = paths.find((path) => path === chosen);
  const remove = (path: string): void => {
    files.delete(path);
    if (path === open) choose(undefined);
  };

  const write = (path: string, text: string): void => {
    try {
      files.write(path, text);
    } catch (error) {
      app.workspace.alert.value = describe(error);
    }
  };
  const create = submitting((data, form) => {
    const name = textIn(data, 'path').trim();
    const path = normalized(isAbsolute(name) ? name : `${cwd}/${name}`);
    if (files.textOf(path) === undefined) write(path, '');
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
      <ul class="items" aria-label="Scratch files">
        {paths.map((path) => (
          <li key={path}>
            <button
              type="button"
              class="item"
              aria-current={path === open}
              title={path}
              onClick={() => choose(path)}
            >
              <Icon name="read" />
              <span class="title">{shortPath(path, cwd)}</span>
            </button>
            <IconButton
              icon="delete"
              label={`Delete ${shortPath(path, cwd)}`}
              onClick={() => remove(path)}
            />
          </li>
        ))}
      </ul>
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
