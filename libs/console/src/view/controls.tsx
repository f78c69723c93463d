import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { Icon, IconButton } from './icon.js';

interface DisclosureProps {
  class: string;
  summary: ComponentChildren;
  /** Holds until the user opens or closes it. */
  isOpen?: boolean;
  /** Called only while it is open. */
  children: () => ComponentChildren;
}

export function Disclosure({
  class: name,
  summary,
  isOpen = false,
  children,
}: DisclosureProps): VNode {
  const [chosen, choose] = useState<boolean>();
  const open = chosen ?? isOpen;
  return (
    <div class={`disclosure ${name}`}>
      <button type="button" class="summary" aria-expanded={open} onClick={() => choose(!open)}>
        {summary}
        <Icon name="chevron" />
      </button>
      {open && <div class="details">{children()}</div>}
    </div>
  );
}

export function CopyButton({ text, label }: { text: string; label: string }): VNode | null {
  const [isCopied, setCopied] = useState(false);
  // Browsers offer the clipboard only on HTTPS and on loopback.
  if (!isSecureContext) return null;
  const copy = async (): Promise<void> => {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  };
  return (
    <IconButton
      icon={isCopied ? 'check' : 'copy'}
      label={isCopied ? 'Copied' : label}
      onClick={() => void copy()}
    />
  );
}

/** A submit handler that keeps the browser on the page. */
export function submitting(
  handle: (data: FormData, form: HTMLFormElement) => void,
): (event: Event) => void {
  return (event) => {
    event.preventDefault();
    const form = event.currentTarget as HTMLFormElement;
    handle(new FormData(form), form);
  };
}

export function textIn(data: FormData, name: string): string {
  return (data.get(name) as string | null) ?? '';
}

export function isTouchScreen(): boolean {
  return matchMedia('(pointer: coarse)').matches;
}

export function focusComposer(): void {
  // On a touch screen, focus would bring up a keyboard that covers the conversation.
  if (!isTouchScreen()) document.getElementById('prompt')?.focus();
}
