import type { Diff as FileDiff } from '@agentclientprotocol/sdk';
import { type StructuredPatch, structuredPatch } from 'diff';
import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { FileLink } from './file-link.js';

const SHOWN_AT_ONCE = 200;
/** Past this many changed lines, the search for the smallest diff gives way to a plain replacement. */
const LONGEST_EDIT = 1500;

interface Row {
  kind: 'added' | 'removed' | 'same' | 'gap';
  number?: number;
  text: string;
}

export function Diff({ diff: { path, oldText, newText } }: { diff: FileDiff }): VNode {
  const rows = useMemo(() => rowsOf(oldText ?? '', newText), [oldText, newText]);
  return <Figure path={path} badge={oldText == null ? 'New file' : undefined} rows={rows} />;
}

/** One file of a patch that git made. */
export function Patch({ patch }: { patch: StructuredPatch }): VNode {
  const { hunks, isCreate, isDelete, isRename, isBinary, oldMode, newMode } = patch;
  const [from, to] = [patch.oldFileName, patch.newFileName].map((name) => name?.slice('a/'.length));
  const rows = useMemo(() => {
    const notes = [
      isRename && `Renamed from ${from}`,
      oldMode && newMode && `The mode changes from ${oldMode} to ${newMode}`,
      isBinary && 'Not a text file',
    ];
    const gaps = notes.flatMap((text): Row | [] => (text ? { kind: 'gap', text } : []));
    return [...gaps, ...rowsIn(hunks, !isCreate)];
  }, [patch]);
  const badge = isCreate ? 'New file' : isDelete ? 'Deleted' : undefined;
  return <Figure path={(isDelete ? from : to) ?? ''} isGone={isDelete} {...{ badge, rows }} />;
}

interface FigureProps {
  path: string;
  isGone?: boolean;
  badge: string | undefined;
  rows: Row[];
}

function Figure({ path, isGone, badge, rows }: FigureProps): VNode {
  const [shown, setShown] = useState(SHOWN_AT_ONCE);
  const count = (kind: Row['kind']): number => rows.filter((row) => row.kind === kind).length;
  return (
    <figure class="diff">
      <figcaption>
        <span class="path">{isGone ? path : <FileLink place={{ path }} />}</span>
        {badge && <span class="badge">{badge}</span>}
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
  const changes = rowsIn(patch.hunks, before !== '');
  // The comparison ignores them, so that they don't mark every line as changed.
  const [from, to] = [lineEndsOf(before), lineEndsOf(after)];
  if (!from || !to || from === to) return changes;
  return [{ kind: 'gap', text: `The line ends change from ${from} to ${to}` }, ...changes];
}

function rowsIn(hunks: StructuredPatch['hunks'], hadText: boolean): Row[] {
  return hunks.flatMap(({ oldStart, newStart, lines }, index) => {
    const rows = lines.flatMap((line): Row | Row[] => {
      const text = line.slice(1);
      if (line[0] === '\\') return hadText ? { kind: 'gap', text: text.trim() } : [];
      if (line[0] === '-') return { kind: 'removed', number: oldStart++, text };
      if (line[0] === ' ') oldStart++;
      return { kind: line[0] === '+' ? 'added' : 'same', number: newStart++, text };
    });
    return index === 0 ? rows : [{ kind: 'gap' as const, text: '⋯' }, ...rows];
  });
}

function lineEndsOf(text: string): string {
  const kinds = [text.includes('\r\n') && 'CRLF', /(?<!\r)\n/.test(text) && 'LF'];
  return kinds.filter(Boolean).join(' and ');
}

function wholly(kind: Row['kind'], text: string): Row[] {
  const lines = text ? text.replace(/\r?\n$/, '').split(/\r?\n/) : [];
  return lines.map((line, index) => ({ kind, number: index + 1, text: line }));
}
