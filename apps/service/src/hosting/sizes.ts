/** The bytes of a size such as `512M`, `4GiB` or `1000`. It is `NaN` for anything else. */
export function bytesOf(text: string): number {
  const [, amount, unit = ' '] = /^(\d+(?:\.\d+)?) ?(?:([KMGT])i?)?B?$/i.exec(text.trim()) ?? [];
  return Number(amount) * 1024 ** ' KMGT'.indexOf(unit.toUpperCase());
}
