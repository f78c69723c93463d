import type { ContentBlock } from '@agentclientprotocol/sdk';
import type { VNode } from 'preact';
import { nameOf } from '../../model/attachments.js';
import { Disclosure } from '../controls.js';
import { Icon } from '../icon.js';
import { Code } from './code.js';
import { Link } from './link.js';
import { Markdown } from './markdown.js';

/** One block of content. With `isPlain`, its text is shown as typed. */
export function Block({ block, isPlain }: { block: ContentBlock; isPlain?: boolean }): VNode {
  switch (block.type) {
    case 'text':
      return isPlain ? <p class="plain">{block.text}</p> : <Markdown text={block.text} />;
    case 'image':
      return <img class="picture" src={dataUrl(block)} alt="An image in the conversation" />;
    case 'audio':
      return <audio controls src={dataUrl(block)} />;
    case 'resource_link':
      return (
        <p class="resource">
          <Icon name="read" />
          <Link url={block.uri}>{block.title ?? block.name}</Link>
        </p>
      );
    case 'resource': {
      const { resource } = block;
      const summary = (
        <>
          <Icon name="read" />
          <span class="title">{nameOf(block)}</span>
        </>
      );
      return (
        <Disclosure class="card" summary={summary}>
          {() =>
            'text' in resource ? <Code text={resource.text} /> : <p class="muted">Binary content</p>
          }
        </Disclosure>
      );
    }
    default:
      return <p class="muted">The console can’t show this {Object(block).type}.</p>;
  }
}

export function dataUrl({ mimeType, data }: { mimeType: string; data: string }): string {
  return `data:${mimeType};base64,${data}`;
}
