import { effect, signal } from '@preact/signals';
import { remembered } from '../model/remembered.js';

/** How the user has arranged the page. */
export class Layout {
  /** Only a narrow screen hides the sessions. */
  readonly showsSessions = signal(false);
  readonly inspector = remembered(sessionStorage, 'inspector', 'closed');
  readonly tab = remembered(localStorage, 'tab', 'Files');
  /** Empty while it follows the system's. */
  private readonly theme = remembered(localStorage, 'theme');

  constructor() {
    effect(() => void (document.documentElement.dataset.theme = this.theme.value));
    // A drawer that is left open would keep the conversation out of reach.
    matchMedia('(max-width: 48rem)').addEventListener(
      'change',
      () => (this.showsSessions.value = false),
    );
  }

  switchTheme(): void {
    const other = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark';
    this.theme.value = this.theme.value === other ? '' : other;
  }

  showSessions(isShown: boolean): void {
    if (this.showsSessions.value === isShown) return;
    this.showsSessions.value = isShown;
    focusSoon(isShown ? 'close-sessions' : 'open-sessions');
  }

  showInspector(isShown: boolean): void {
    this.inspector.value = isShown ? 'open' : 'closed';
    focusSoon(isShown ? `tab-${this.tab.value}` : 'open-inspector');
  }
}

/** Waits for the frame that draws the element. */
function focusSoon(id: string): void {
  requestAnimationFrame(() => document.getElementById(id)?.focus());
}
