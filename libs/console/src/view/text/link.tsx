import type { ComponentChildren, VNode } from 'preact';
import { placeIn } from '../../model/paths.js';
import { FileLink } from './file-link.js';

/** A link to the web or to mail opens in a new tab, and one to a file in the inspector. Any other is plain text. */
export function Link({ url, children }: { url: string; children: ComponentChildren }): VNode {
  if (!/^(?:https?:\/\/|mailto:)/i.test(url)) {
    const place = placeIn(url);
    return place ? (
      <FileLink place={place}>{children}</FileLink>
    ) : (
      <span title={url}>{children}</span>
    );
  }
  return (
    <a href={url} title={url} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}
