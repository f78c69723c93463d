import { isDeepStrictEqual } from 'node:util';
import type { Acp } from 'nestjs-acp';

/** Something that a remote agent is about to do on this machine. */
export interface Action {
  /** What the user is shown, if they have to be asked. */
  shown: Pick<Acp.ToolCallUpdate, 'title' | 'content'>;
  /** Whether a call that the user allowed showed them this very action. */
  isShownBy(this: void, allowed: Acp.ToolCallUpdate): boolean;
}

export function readAction({ path }: Acp.ReadTextFileRequest): Action {
  return { shown: { title: `Read ${path}` }, isShownBy: ({ title }) => title === `Read ${path}` };
}

export function writeAction(
  { path }: Acp.WriteTextFileRequest,
  preview: Acp.ToolCallContent[],
): Action {
  // A diff is shown as its changed lines, so one from another old text could hide some.
  const diffsOf = (content: Acp.ToolCallUpdate['content']): unknown[] =>
    (content ?? []).flatMap((item) =>
      item.type === 'diff'
        ? { path: item.path, oldText: item.oldText ?? '', newText: item.newText }
        : [],
    );
  const [actual] = diffsOf(preview);
  return {
    shown: { title: `Write ${path}`, content: preview },
    isShownBy: ({ content }) => diffsOf(content).some((diff) => isDeepStrictEqual(diff, actual)),
  };
}

export function runAction({ command, args = [], env = [] }: Acp.CreateTerminalRequest): Action {
  const words = [...env.map(({ name, value }) => `${name}=${value}`), command, ...args];
  const line = words.map((word) => (/^[^\s"']+$/.test(word) ? word : JSON.stringify(word)));
  const title = `Run ${line.join(' ')}`;
  return {
    shown: { title },
    isShownBy(allowed) {
      if (allowed.title === title) return true;
      // The input is on screen only where the call has no content.
      if (env.length > 0 || allowed.content?.length) return false;
      const input = Object(allowed.rawInput) as { command?: unknown; args?: unknown };
      return input.command === command && isDeepStrictEqual(input.args ?? [], args);
    },
  };
}
