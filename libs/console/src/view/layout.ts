import { effect, type ReadonlySignal, signal } from '@preact/signals';
import { remembered } from '../model/remembered.js';

/** How the user has arranged the page. */
export class Layout {
  /** Whether the drawer with the sessions is open. */
  readonly showsSessions = signal(false);
  readonly inspector = remembered(sessionStorage, 'inspector', 'closed');
  readonly tab = remembered(localStorage, 'tab', 'Files');
  /** Empty while it follows the system's. */
  private readonly theme = remembered(localStorage, 'theme');
  private readonly fitsTwoColumns = matching('(width > 48rem)');
  private readonly fitsThreeColumns = matching('(width > 72rem)');

  constructor() {
    effect(() => void (document.documentElement.dataset.theme = this.theme.value));
    // A drawer that is left open would keep the conversation out of reach.
    effect(() => {
      if (!this.hasDrawer) this.showsSessions.value = false;
    });
  }

  /** Whether the sessions have no room beside the conversation and the inspector. */
  get hasDrawer(): boolean {
    return !(this.inspector.value === 'open' ? this.fitsThreeColumns : this.fitsTwoColumns).value;
  }

  switchTheme(): void {
    const other = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark';
    this.theme.value = this.theme.value === other ? '' : other;
  }

  showSessions(isShown: boolean): void {
    if (this.showsSessions.value === isShown) return;
    this.showsSessions.value = isShown;
    focusSoon(isShown ? '#close-sessions' : '#open-sessions');
  }

  showInspector(isShown: boolean): void {
    this.inspector.value = isShown ? 'open' : 'closed';
    focusSoon(isShown ? '[role=tab][aria-selected=true]' : '#open-inspector');
  }
}

function matching(query: string): ReadonlySignal<boolean> {
  const media = matchMedia(query);
  const matches = signal(media.matches);
  media.addEventListener('change', () => (matches.value = media.matches));
  return matches;
}

/** Waits for the frame that draws the element. */
function focusSoon(selector: string): void {
  requestAnimationFrame(() => document.querySelector<HTMLElement>(selector)?.focus());
}
