// A sign-out holds for every console of this server in the browser: the other agents' pages, other
// tabs, and pages that come back from the history or from a closed tab.
import { forgetTab } from './remembered.js';

/** In `localStorage` it names the latest sign-out, and in `sessionStorage` the last that a tab obeyed. */
const KEY = 'nestjs-acp signed-out';

let obeyed = sessionStorage.getItem(KEY) ?? '';

export function announceSignOut(): void {
  localStorage.setItem(KEY, String(Math.random()));
}

/** Empties the tab's storage if there has been a sign-out that this page hasn't obeyed. */
export function obeySignOut(): boolean {
  const latest = localStorage.getItem(KEY) ?? '';
  if (latest === obeyed) return false;
  // A page from the history may be late, and the tab in use again.
  if (sessionStorage.getItem(KEY) !== latest) forgetTab();
  sessionStorage.setItem(KEY, (obeyed = latest));
  return true;
}
