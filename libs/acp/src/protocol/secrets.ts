export const SECRET_NAME = /key|token|secret|passw|credential|auth|cookie/i;

export function looksSecret(name: string): boolean {
  return SECRET_NAME.test(name);
}

/**
 * Gives a function that takes these values out of a text, since agents and servers echo them in their
 * errors. Each word of a value counts, as a token does in `Bearer <token>`. A short value counts only
 * under a name such as `API_KEY`, or `DEBUG=1` would blot out every 1.
 */
export function masker(values: Iterable<[string, string | undefined]>): (text: string) => string {
  const secrets = [...values]
    .flatMap(([name, value = '']) =>
      [String(value), ...String(value).split(/[\s\p{Cc}]+/u)].filter(
        (word) => word.length >= (looksSecret(name) ? 3 : 8),
      ),
    )
    .sort((a, b) => b.length - a.length);
  return (text) => secrets.reduce((masked, secret) => masked.replaceAll(secret, '***'), text);
}
