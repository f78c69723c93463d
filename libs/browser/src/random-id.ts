/** `randomUUID` is missing on a page that is served over plain HTTP. */
export function randomId(): string {
  return crypto.getRandomValues(new BigUint64Array(2)).join('-');
}
