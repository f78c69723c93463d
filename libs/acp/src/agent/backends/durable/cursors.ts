// A cursor needs no state, so any replica can take it. Its checksum tells it from one that we never made.
import { createHash } from 'node:crypto';
import { invalidParams } from '../../../protocol/errors.js';

/** The time of a page's last item, and its ids. */
type Place = [time: number, id: string, agent?: string];

/** @param listing What the cursor is good for. */
export function cursorOf(listing: unknown, place: Place): string {
  const text = Buffer.from(JSON.stringify(place)).toString('base64url');
  const checksum = createHash('sha256')
    .update(JSON.stringify([listing, text]))
    .digest('base64url');
  return `${text}.${checksum.slice(0, 12)}`;
}

export function readCursor(listing: unknown, cursor: string): Place {
  try {
    const [text = ''] = cursor.split('.', 1);
    const place = JSON.parse(Buffer.from(text, 'base64url').toString()) as Place;
    const [time, id, agent = ''] = place;
    const isPlace =
      Number.isSafeInteger(time) && typeof id === 'string' && typeof agent === 'string';
    if (isPlace && cursorOf(listing, place) === cursor) return place;
  } catch {
    // It is refused below.
  }
  throw invalidParams('the cursor is not one that this agent gave');
}
