import type { VNode } from 'preact';
import type { Attachment } from '../../model/attachments.js';
import type { Draft } from '../../model/draft.js';
import { focusComposer } from '../controls.js';
import { IconButton } from '../icon.js';
import { dataUrl } from '../text/block.js';

export function Attachments({ draft }: { draft: Draft }): VNode {
  const chipOf = (attachment: Attachment): VNode => {
    const { block, name } = attachment;
    const remove = (): void => {
      draft.detach(attachment);
      focusComposer();
    };
    return (
      <li key={attachment}>
        {block.type === 'image' ? (
          <img src={dataUrl(block)} alt={name} />
        ) : (
          <span class="title">{name}</span>
        )}
        <IconButton icon="close" label={`Remove ${name}`} onClick={remove} />
      </li>
    );
  };
  return (
    <>
      {draft.warning.value && (
        <p class="warning" role="alert">
          {draft.warning.value}
        </p>
      )}
      <ul class="attachments">{draft.attachments.value.map(chipOf)}</ul>
    </>
  );
}
