import bash from 'highlight.js/lib/languages/bash';
import css from 'highlight.js/lib/languages/css';
import diff from 'highlight.js/lib/languages/diff';
import go from 'highlight.js/lib/languages/go';
import java from 'highlight.js/lib/languages/java';
import json from 'highlight.js/lib/languages/json';
import python from 'highlight.js/lib/languages/python';
import rust from 'highlight.js/lib/languages/rust';
import sql from 'highlight.js/lib/languages/sql';
import typescript from 'highlight.js/lib/languages/typescript';
import xml from 'highlight.js/lib/languages/xml';
import yaml from 'highlight.js/lib/languages/yaml';
import { createLowlight } from 'lowlight';
import type { ComponentChildren, VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { CopyButton } from '../controls.js';

/** Longer code is shown without colours, which take too long to work out on every frame. */
const LONGEST_COLOURED = 20_000;

const lowlight = createLowlight({
  bash,
  css,
  diff,
  go,
  java,
  json,
  python,
  rust,
  sql,
  typescript,
  xml,
  yaml,
});
lowlight.registerAlias({ typescript: ['javascript', 'js', 'jsx', 'mjs', 'cjs'], bash: ['shell'] });

type Syntax = ReturnType<typeof lowlight.highlight>['children'][number];

export function Code({ text, language = '' }: { text: string; language?: string }): VNode {
  const code = useMemo(() => coloured(text, language), [text, language]);
  return (
    <div class="code">
      <pre tabIndex={0}>
        <code>{code}</code>
      </pre>
      <CopyButton text={text} label="Copy code" />
    </div>
  );
}

export function Json({ value }: { value: unknown }): VNode {
  if (typeof value === 'string') return <Code text={value} />;
  return <Code text={JSON.stringify(value, null, 2) ?? ''} language="json" />;
}

function coloured(text: string, language: string): ComponentChildren {
  if (text.length > LONGEST_COLOURED || !lowlight.registered(language)) return text;
  return lowlight.highlight(language, text).children.map(spanOf);
}

function spanOf(node: Syntax): ComponentChildren {
  if (node.type !== 'element') return node.type === 'text' ? node.value : null;
  return (
    <span class={(node.properties.className as string[])[0]}>{node.children.map(spanOf)}</span>
  );
}
