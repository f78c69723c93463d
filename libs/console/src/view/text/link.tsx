import type { ComponentChildren, VNode } from 'preact';

/** A link that opens in a new tab if it leads to the web or to mail, and is plain text otherwise. */
export function Link({ url, children }: { url: string; children: ComponentChildren }): VNode {
  if (!/^(?:https?:\/\/|mailto:)/i.test(url)) return <span title={url}>{children}</span>;
  return (
    <a href={url} title={url} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}
