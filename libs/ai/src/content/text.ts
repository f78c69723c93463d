/** The first `length` characters of a text, and how many follow. */
export function startOf(text: string, length: number, advice = ''): string {
  if (text.length <= length) return text;
  return `${whole(text.slice(0, length))}\n[${text.length - length} more characters.${advice}]`;
}

/** Endpoints refuse half of a surrogate pair. */
export function whole(cut: string): string {
  return cut.replace(/^[\udc00-\udfff]|[\ud800-\udbff]$/g, '');
}

/** Why a tool failed, whatever it threw. */
export function reasonOf(error: unknown): string {
  if (error instanceof Error) return error.message || error.name;
  return typeof error === 'string' ? error : (JSON.stringify(error) ?? 'It failed.');
}

export const NOT_ALLOWED = 'The user did not allow this.';
export const INTERRUPTED = 'It was interrupted.';
