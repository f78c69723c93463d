import type { Diff as FileDiff } from '@agentclientprotocol/sdk';
import { structuredPatch } from 'diff';
import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { shortPath } from '../../model/scratch-files.js';

const SHOWN_AT_ONCE = 200;
/** Past this many changed lines, the search for the smallest diff gives way to a plain replacement. */
const LONGEST_EDIT = 1500;

interface Row {
  kind: 'added' | 'removed' | 'same' | 'gap';
  number?: number;
  text: string;
}

export function Diff({ diff, cwd }: { diff: FileDiff; cwd: string }): VNode {
  const { path, oldText, newText } = diff;
  const rows = useMemo(() => rowsOf(oldText ?? '', newText), [oldText, newText]);
  const [shown, setShown] = useState(SHOWN_AT_ONCE);
  const count = (kind: Row['kind']): number => rows.filter((row) => row.kind === kind).length;
  return (
    <figure class="diff">
      <figcaption>
        <span class="path" title={path}>
          {shortPath(path, cwd)}
        </span>
        {oldText == null && <span class="badge">New file</span>}
        <span class="plus">+{count('added')}</span>
        <span class="minus">−{count('removed')}</span>
      </figcaption>
      <div class="rows">
        {rows.slice(0, shown).map(({ kind, number, text }) => (
          <div class={`row ${kind}`} data-line={number}>
            {kind === 'added' ? (
              <ins>{text}</ins>
            ) : kind === 'removed' ? (
              <del>{text}</del>
            ) : (
              <span>{text}</span>
            )}
          </div>
        ))}
      </div>
      {rows.length > shown && (
        <button type="button" class="more" onClick={() => setShown(shown * 5)}>
          Show more ({rows.length - shown} lines left)
        </button>
      )}
    </figure>
  );
}

function rowsOf(before: string, after: string): Row[] {
  const options = { context: 3, maxEditLength: LONGEST_EDIT, stripTrailingCr: true };
  const patch = structuredPatch('', '', before, after, '', '', options);
  if (!patch) return [...wholly('removed', before), ...wholly('added', after)];
  if (patch.hunks.length === 0) {
    return [{ kind: 'gap', text: before === after ? 'No changes' : 'Only the line ends change' }];
  }
  const changes = patch.hunks.flatMap(({ oldStart, newStart, lines }, index) => {
    const rows = lines.flatMap((line): Row | Row[] => {
      const text = line.slice(1);
      if (line[0] === '\\') return before ? { kind: 'gap', text: text.trim() } : [];
      if (line[0] === '-') return { kind: 'removed', number: oldStart++, text };
      if (line[0] === ' ') oldStart++;
      return { kind: line[0] === '+' ? 'added' : 'same', number: newStart++, text };
    });
    return index === 0 ? rows : [{ kind: 'gap' as const, text: '⋯' }, ...rows];
  });
  // The comparison ignores them, so that they don't mark every line as changed.
  const [from, to] = [lineEndsOf(before), lineEndsOf(after)];
  if (!from || !to || from === to) return changes;
  return [{ kind: 'gap', text: `The line ends change from ${from} to ${to}` }, ...changes];
}

function lineEndsOf(text: string): string {
  const kinds = [text.includes('\r\n') && 'CRLF', /(?<!\r)\n/.test(text) && 'LF'];
  return kinds.filter(Boolean).join(' and ');
}

function wholly(kind: Row['kind'], text: string): Row[] {
  const lines = text ? text.replace(/\r?\n$/, '').split(/\r?\n/) : [];
  return lines.map((line, index) => ({ kind, number: index + 1, text: line }));
}
