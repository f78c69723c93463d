import type { VNode } from 'preact';
import { useLayoutEffect, useMemo, useRef } from 'preact/hooks';
import type { FilePart } from '#portable';
import type { Place } from '../../model/paths.js';
import { bytesOf } from '../../model/session-folder.js';
import { dataUrl } from '../text/block.js';
import { Code } from '../text/code.js';
import { sizeOf } from './download.js';

const PICTURES = ['png', 'jpg', 'jpeg', 'gif', 'webp'];

/** What the start of a file shows of it. */
export function FilePreview({ path, line, start }: Place & { start: FilePart }): VNode {
  const bytes = useMemo(() => bytesOf(start.data), [start.data]);
  const extension = path.split('.').at(-1)!.toLowerCase();
  const isWhole = bytes.length >= start.size;
  if (start.size === 0) return <p class="empty">This file is empty.</p>;
  if (isWhole && PICTURES.includes(extension)) {
    // A browser tells the kind of a picture from its bytes.
    return <img class="picture" src={dataUrl({ mimeType: 'image/png', ...start })} alt={path} />;
  }
  if (bytes.includes(0))
    return (
      <p class="empty">This file of {sizeOf(start.size)} is not text. Download it to see it.</p>
    );
  return (
    <>
      {!isWhole && (
        <p class="notice warning">
          Only the start is shown. The download has all {sizeOf(start.size)}.
        </p>
      )}
      <Lines bytes={bytes} language={extension} line={line ?? 0} />
    </>
  );
}

function Lines({
  bytes,
  language,
  line,
}: {
  bytes: Uint8Array;
  language: string;
  line: number;
}): VNode {
  const mark = useRef<HTMLElement>(null);
  const text = useMemo(() => new TextDecoder().decode(bytes), [bytes]);
  const numbers = useMemo(
    () =>
      text
        .replace(/\n$/, '')
        .split('\n')
        .map((_, index) => `${index + 1}\n`),
    [text],
  );
  useLayoutEffect(() => {
    mark.current?.scrollIntoView({ block: 'center' });
  }, [line]);
  return (
    <div class="lines">
      <pre class="numbers" aria-hidden="true">
        {numbers.slice(0, Math.max(line - 1, 0)).join('')}
        {numbers[line - 1] && <mark ref={mark}>{numbers[line - 1]}</mark>}
        {numbers.slice(line).join('')}
      </pre>
      <Code text={text} language={language} />
    </div>
  );
}
