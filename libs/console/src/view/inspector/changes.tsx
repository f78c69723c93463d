import { parsePatch, type StructuredPatch } from 'diff';
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { FolderChanges } from '../../model/session-folder.js';
import { Icon, IconButton } from '../icon.js';
import { Patch } from '../text/diff.js';
import { download } from './download.js';
import type { FolderProps } from './folder.js';
import { Loaded, useLoading } from './loading.js';

const PAGE = 25;

/** What has changed in a hosted session's folder since it was made. */
export function Changes({ session, folder }: FolderProps): VNode {
  const [shown, setShown] = useState(PAGE);
  const isConnected = session.get('isConnected');
  const load = async (): Promise<FolderChanges & { files: StructuredPatch[] }> => {
    const { patch, warning } = await folder.changes();
    return { patch, warning, files: filesIn(new TextDecoder().decode(patch)) };
  };
  const loading = useLoading(
    () => (isConnected ? load() : undefined),
    [isConnected, session.revision.value],
  );
  const { patch, files = [] } = loading.value ?? {};
  return (
    <div class="folder">
      <div class="bar">
        <p>
          {files.length > 0 && `${files.length} ${files.length === 1 ? 'file' : 'files'} changed`}
        </p>
        {files.length > 0 && (
          <button
            type="button"
            class="button"
            title="For git apply"
            onClick={() => download(`${session.id.slice(0, 8)}.patch`, patch!)}
          >
            <Icon name="download" /> Download patch
          </button>
        )}
        <IconButton
          icon="refresh"
          label="Refresh"
          disabled={!isConnected}
          onClick={loading.reload}
        />
      </div>
      <Loaded loading={loading}>
        {({ warning }) => (
          <div class="stack" role="region" aria-label="Changed files" tabIndex={0}>
            {warning && <p class="notice warning">{warning}</p>}
            {files.length === 0 && <p class="empty">Nothing has changed in this session.</p>}
            {files.slice(0, shown).map((file) => (
              <Patch key={`${file.oldFileName} ${file.newFileName}`} patch={file} />
            ))}
            {files.length > shown && (
              <button type="button" class="more" onClick={() => setShown(shown + PAGE)}>
                Show more ({files.length - shown} files left)
              </button>
            )}
          </div>
        )}
      </Loaded>
    </div>
  );
}

function filesIn(patch: string): StructuredPatch[] {
  // The parser knows only the short form that git has for a binary file.
  return patch
    ? parsePatch(patch.replaceAll('\nGIT binary patch\n', '\nBinary files differ\n'))
    : [];
}
