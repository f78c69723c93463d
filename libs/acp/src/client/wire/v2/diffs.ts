import type * as Acp from '@agentclientprotocol/sdk';
import type * as V2 from '@agentclientprotocol/sdk/experimental/v2';

/**
 * A diff as version 1 has it, one for each file. The old and the new text are those of the patch's
 * hunks, since the rest of the file is not sent. Each keeps its own part of `changes` and `patch`.
 */
export function toDiffs(diff: V2.Diff): Acp.ToolCallContent[] {
  const { changes, patch } = diff;
  const sections =
    patch?.format === 'git_patch' ? patch.text.split(/^(?=diff --git )/m).filter(Boolean) : [];
  return changes.map((change) => {
    const { path = '' } = change as { path?: string };
    const section = changes.length === 1 ? sections.join('') : sectionFor(path, sections);
    const { oldText, newText } = textsOf(section ?? '');
    return {
      ...diff,
      type: 'diff',
      changes: [change],
      patch: changes.length === 1 ? patch : section && { ...patch, text: section },
      path,
      oldText: change.operation === 'add' ? null : oldText,
      newText,
    };
  });
}

/** A patch names a file by its whole path or from a repository's root, mostly behind `b/`. */
function sectionFor(path: string, sections: readonly string[]): string | undefined {
  const wanted = path.replaceAll('\\', '/');
  let best: { section: string; length: number } | undefined;
  for (const section of sections) {
    const [header = ''] = section.split(/^@@/m, 1);
    for (const [, named = ''] of header.matchAll(/^(?:\+\+\+|---) "?(?:[ab]\/)?([^"\t\r\n]+)/gm)) {
      const isIt = wanted === named || wanted.endsWith(named.startsWith('/') ? named : `/${named}`);
      if (isIt && named.length > (best?.length ?? 0)) best = { section, length: named.length };
    }
  }
  return best?.section;
}

function textsOf(section: string): { oldText: string; newText: string } {
  const sides = { '-': [] as string[], '+': [] as string[] };
  let latest: string[][] = [];
  const hunks = section.search(/^@@/m);
  for (const line of hunks === -1 ? [] : section.slice(hunks).split(/(?<=\n)/)) {
    const [mark] = line;
    if (mark === '\\') {
      // "No newline at end of file" is about the line before it.
      for (const side of latest) side.push(side.pop()!.replace(/\n$/, ''));
    } else if (mark === '-' || mark === '+' || mark === ' ') {
      latest = mark === ' ' ? Object.values(sides) : [sides[mark]];
      for (const side of latest) side.push(line.slice(1));
    }
  }
  return { oldText: sides['-'].join(''), newText: sides['+'].join('') };
}
