import { remembered } from './remembered.js';

interface Address {
  id: string;
  cwd: string;
}

/** The address of the session that was open last, where a new tab starts. */
const last = remembered(localStorage, 'last');

/** The folder for new sessions. */
export const folder = remembered(localStorage, 'cwd', '/workspace');

/** The session that the page's address names. */
export function addressed(): Address {
  const address = new URLSearchParams(location.hash.slice(1) || last.value);
  return { id: address.get('session') ?? '', cwd: address.get('cwd') ?? folder.value };
}

export function setAddress(session?: Address): void {
  last.value = session
    ? String(new URLSearchParams({ session: session.id, cwd: session.cwd }))
    : '';
  history.replaceState(null, '', `#${last.value}`);
}
