// Markdown goes from tokens to elements, and never through HTML, so that no text can become markup.
import { decodeHTMLStrict } from 'entities/decode';
import type { MarkedToken, Token, Tokens } from 'marked';
import { type ComponentChildren, h, type VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { Code } from './code.js';
import { Link } from './link.js';
import { MarkdownBlocks } from './markdown-blocks.js';

const DEEPEST = 32;
const drawn = new WeakMap<object, VNode>();

export function Markdown({ text }: { text: string }): VNode {
  const blocks = useMemo(() => new MarkdownBlocks(), []);
  return useMemo(() => {
    const { settled, latest } = blocks.parse(text);
    return <div class="markdown">{[...settled, latest].map(runOf)}</div>;
  }, [text]);
}

function runOf(tokens: Token[]): VNode {
  return once(tokens, () => <div class="run">{elements(tokens, 0)}</div>);
}

/** Preact skips a component whose element it has drawn before; it would walk a plain `div` again. */
function once(source: object, draw: () => VNode): VNode {
  const part = drawn.get(source) ?? <Part draw={draw} />;
  drawn.set(source, part);
  return part;
}

function Part({ draw }: { draw: () => VNode }): VNode {
  return draw();
}

function elements(tokens: Token[], depth: number): ComponentChildren {
  return tokens.map((token) =>
    depth > DEEPEST ? token.raw : element(token as MarkedToken, depth + 1),
  );
}

function element(token: MarkedToken, depth: number): ComponentChildren {
  const inner = 'tokens' in token && token.tokens ? elements(token.tokens, depth) : undefined;
  switch (token.type) {
    case 'space':
    case 'def':
      return null;
    case 'text':
      return inner ?? decodeHTMLStrict(token.raw);
    case 'escape':
      return token.text;
    case 'paragraph':
      return <p>{inner}</p>;
    case 'heading':
      // The page has the first two levels.
      return h(`h${Math.min(Math.max(token.depth + 1, 3), 6)}`, null, inner);
    case 'blockquote':
    case 'strong':
    case 'em':
    case 'del':
    case 'hr':
    case 'br':
      return h(token.type, null, inner);
    case 'codespan':
      return <code>{token.text}</code>;
    case 'code':
      return <Code text={token.text} language={token.lang?.split(/\s/)[0]} />;
    case 'checkbox':
      return <input type="checkbox" checked={token.checked} disabled aria-label="Done" />;
    case 'link':
      return <Link url={token.autolink ? token.href : decodeHTMLStrict(token.href)}>{inner}</Link>;
    case 'image':
      // Fetching it would tell its server whatever the agent put into the address.
      return <Link url={token.href}>Image: {token.text || token.href}</Link>;
    case 'list': {
      const items = token.items.map((item) =>
        once(item, () => <li>{elements(item.tokens, depth)}</li>),
      );
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>;
    }
    case 'table':
      return table(token, depth);
    default:
      return token.type === 'html' && token.block ? <p>{token.raw.trimEnd()}</p> : token.raw;
  }
}

function table({ header, rows }: Tokens.Table, depth: number): VNode {
  const row = (tag: string, cells: Tokens.TableCell[]): VNode => (
    <tr>{cells.map(({ align, tokens }) => h(tag, { class: align }, elements(tokens, depth)))}</tr>
  );
  return (
    <div class="table">
      <table>
        <thead>{row('th', header)}</thead>
        <tbody>{rows.map((cells) => once(cells, () => row('td', cells)))}</tbody>
      </table>
    </div>
  );
}
