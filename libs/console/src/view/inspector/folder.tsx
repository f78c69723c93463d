import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { FolderListing } from '#portable';
import type { SessionFolder } from '../../model/session-folder.js';
import type { Session } from '../../model/session.js';
import { Icon, IconButton } from '../icon.js';
import { type Item, ItemList } from '../item-list.js';
import { download, sizeOf } from './download.js';
import { FilePreview } from './file-preview.js';
import { Failure, Loaded, useLoading } from './loading.js';

export interface FolderProps {
  session: Session;
  folder: SessionFolder;
}

/** A hosted session's files: one folder or one file at a time. */
export function Folder(props: FolderProps): VNode {
  return <Contents key={props.folder.place.value.path} {...props} />;
}

function Contents({ session, folder }: FolderProps): VNode {
  const { path, line } = folder.place.value;
  const names = path.split('/').filter(Boolean);
  const isConnected = session.get('isConnected');
  const loading = useLoading(
    () => (isConnected ? folder.look(path) : undefined),
    [isConnected, session.revision.value],
  );
  const [saving, setSaving] = useState<{ isBusy?: true; error?: unknown }>({});
  const save = async (): Promise<void> => {
    setSaving({ isBusy: true });
    try {
      download(names.at(-1)!, await folder.readWhole(path));
      setSaving({});
    } catch (error) {
      setSaving({ error });
    }
  };
  const go = (to: string[], end = '/'): void => {
    folder.place.value = { path: to.length > 0 ? to.join('/') + end : '' };
    // What was pressed is about to go.
    document.querySelector<HTMLElement>('.inspector .panel')!.focus();
  };
  const itemOf = ({ name, type, size }: FolderListing['entries'][number]): Item => ({
    key: name,
    title: name,
    isCurrent: false,
    before: <Icon name={type === 'directory' ? 'folder' : 'read'} />,
    after: type === 'file' ? <small>{sizeOf(size)}</small> : undefined,
    open: () => go([...names, name], type === 'directory' ? '/' : ''),
  });
  const listOf = ({ entries, truncated }: FolderListing): VNode => {
    const isFolder = ({ type }: { type: string }): number => Number(type === 'directory');
    if (entries.length === 0) return <p class="empty">This folder is empty.</p>;
    return (
      <ItemList
        label="Files"
        items={entries.toSorted((a, b) => isFolder(b) - isFolder(a)).map(itemOf)}
      >
        {truncated && <small>Only the first {entries.length} are shown.</small>}
      </ItemList>
    );
  };
  return (
    <div class="folder">
      <div class="bar">
        <nav class="path crumbs" aria-label="Path">
          {['All files', ...names].map((name, depth) =>
            depth === names.length ? (
              <span aria-current="location">{name}</span>
            ) : (
              <button type="button" class="file-link" onClick={() => go(names.slice(0, depth))}>
                {name}
              </button>
            ),
          )}
        </nav>
        {loading.value && 'data' in loading.value && (
          <IconButton
            icon={saving.isBusy ? 'spinner' : 'download'}
            label="Download"
            disabled={saving.isBusy || !isConnected}
            onClick={() => void save()}
          />
        )}
        <IconButton
          icon="refresh"
          label="Refresh"
          disabled={!isConnected}
          onClick={loading.reload}
        />
      </div>
      {saving.error !== undefined && <Failure error={saving.error} />}
      <Loaded loading={loading}>
        {(found) =>
          'data' in found ? <FilePreview {...{ path, line }} start={found} /> : listOf(found)
        }
      </Loaded>
    </div>
  );
}
