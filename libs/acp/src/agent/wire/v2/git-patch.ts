import type * as Acp from '@agentclientprotocol/sdk';
import { structuredPatch, type StructuredPatchHunk } from 'diff';

/** Comparing takes quadratic time on texts that share little. Past this, the patch replaces it all. */
const MOST_EDITS = 1000;
const ESCAPES: Record<string, string> = {
  '"': '\\"',
  '\\': '\\\\',
  '\n': '\\n',
  '\t': '\\t',
  '\r': '\\r',
};

/** A diff as `git diff` prints it, with the absolute path and no prefix, as version 2 wants it. */
export function gitPatch({ path, oldText, newText }: Acp.Diff): string {
  const name = quoted(path);
  // Git ends a name that has a space with a tab.
  const label = name.includes(' ') ? `${name}\t` : name;
  const isNew = oldText == null;
  const header = `diff --git ${name} ${name}\n${isNew ? 'new file mode 100644\n' : ''}`;
  const hunks = hunksOf(oldText ?? '', newText).map(
    ({ oldStart, oldLines, newStart, newLines, lines }) =>
      `@@ -${range(oldStart, oldLines)} +${range(newStart, newLines)} @@\n${lines.join('\n')}\n`,
  );
  if (hunks.length === 0) return header;
  return `${header}--- ${isNew ? '/dev/null' : label}\n+++ ${label}\n${hunks.join('')}`;
}

function hunksOf(oldText: string, newText: string): StructuredPatchHunk[] {
  const options = { context: 3, maxEditLength: MOST_EDITS };
  const patch = structuredPatch('', '', oldText, newText, undefined, undefined, options);
  if (patch) return patch.hunks;
  const [removed, added] = [linesOf(oldText, '-'), linesOf(newText, '+')];
  const [oldLines, newLines] = [removed.length, added.length];
  return [{ oldStart: 1, oldLines, newStart: 1, newLines, lines: [...removed, ...added] }];
}

function linesOf(text: string, mark: string): string[] {
  return (text.match(/[^\n]*\n|[^\n]+/g) ?? []).map((line) =>
    line.endsWith('\n') ? mark + line.slice(0, -1) : `${mark}${line}\n\\ No newline at end of file`,
  );
}

/** An empty range is named by the line before it. */
function range(start: number, lines: number): string {
  return `${lines === 0 ? start - 1 : start},${lines}`;
}

function quoted(path: string): string {
  const escaped = path.replaceAll(/["\\]|[^ -~]+/g, (found) =>
    Array.from(
      Buffer.from(found),
      (byte) => ESCAPES[String.fromCharCode(byte)] ?? `\\${byte.toString(8).padStart(3, '0')}`,
    ).join(''),
  );
  return escaped === path ? path : `"${escaped}"`;
}
