import { ErrorCode } from '../protocol/errors.js';
import { looksSecret, masker, SECRET_NAME } from '../protocol/secrets.js';

const MASK = '***';
const LONGEST_TEXT = 2000;
const DEEPEST = 32;
const MOST_REMEMBERED = 200;

/** Keys of the protocol that only look secret. */
const HARMLESS_KEY = /^(?:auth|authMethods)$/;
const PUBLIC_META = /^(?:traceparent$|nestjs-acp\/)/;
const URL_TEXT = /\b[a-z][a-z\d]{1,15}:\/\/[^\s"'<>]+/gi;
const CREDENTIALS = /\b(Bearer|Basic) +[\w.~+/=-]{8,}/g;
const ASSIGNMENT = new RegExp(
  `((?:${SECRET_NAME.source})[\\w-]{0,40})=(?:"[^"]*"|'[^']*'|\\S+)`,
  'gi',
);

/**
 * Takes the secrets out of one connection's messages. It remembers credentials, since peers echo
 * them in errors and in a terminal's output.
 */
export class WireMask {
  private readonly remembered = new Set<string>();
  private scrub = masker([]);
  /** The ids of the `authenticate` requests that have no answer yet. */
  private readonly signIns = new Set<unknown>();

  apply(message: unknown): unknown {
    const { id, method, params, result, error } = Object(message) as Record<string, unknown>;
    const hidden: Record<string, unknown> = {};
    if (method === 'authenticate') {
      const { methodId, ...rest } = Object(params) as Record<string, unknown>;
      if (this.signIns.size < MOST_REMEMBERED) this.signIns.add(id);
      hidden.params = { methodId: this.walk(methodId, 1), ...(this.hide(rest, 1, true) as object) };
    } else if (result !== undefined && this.signIns.delete(id)) {
      hidden.result = this.hide(result, 1, true);
    } else if ((Object(error) as Record<string, unknown>).code === ErrorCode.parse) {
      // A parser quotes the text that it refused, which has no keys to tell secrets by.
      hidden.error = { code: ErrorCode.parse, message: MASK };
    }
    const shown = this.walk(message, 0);
    return Object.keys(hidden).length > 0 ? { ...(shown as object), ...hidden } : shown;
  }

  private walk(value: unknown, depth: number): unknown {
    if (typeof value === 'string') return this.text(value);
    return mapChildren(value, depth, (child, key) => this.field(key, child, depth + 1));
  }

  private field(key: string, value: unknown, depth: number): unknown {
    if (key === 'env' || key === 'headers') return this.variables(value, depth);
    if (key === '_meta' && typeof value === 'object') {
      return mapChildren(value, depth, (child, name) =>
        PUBLIC_META.test(name)
          ? this.walk(child, depth + 1)
          : this.hide(child, depth + 1, looksSecret(name)),
      );
    }
    if (key === 'args' && Array.isArray(value)) {
      return value.map((arg: unknown, index) =>
        isSecretFlag(value[index - 1])
          ? this.hide(arg, depth + 1, true)
          : this.walk(arg, depth + 1),
      );
    }
    const isHarmless =
      typeof value === 'object'
        ? HARMLESS_KEY.test(key)
        : typeof value === 'number' && /tokens$/i.test(key);
    return looksSecret(key) && !isHarmless
      ? this.hide(value, depth, true)
      : this.walk(value, depth);
  }

  /** A list of `{ name, value }`, or an object of values by name. The names stay. */
  private variables(variables: unknown, depth: number): unknown {
    if (typeof variables !== 'object') return MASK;
    return mapChildren(variables, depth, (entry, key) => {
      const { name, value } = Object(entry) as Record<string, unknown>;
      return typeof name === 'string'
        ? { name: this.text(name), value: this.hide(value, depth + 2, looksSecret(name)) }
        : this.hide(entry, depth + 1, looksSecret(key));
    });
  }

  /** Keeps the shape and the flags of `value`, and none of its texts or numbers. */
  private hide(value: unknown, depth: number, isCredential: boolean): unknown {
    if (typeof value === 'string' && isCredential) this.remember(value);
    if (typeof value === 'string' || typeof value === 'number') return MASK;
    return mapChildren(value, depth, (child, key) =>
      this.hide(child, depth + 1, isCredential || looksSecret(key)),
    );
  }

  private remember(value: string): void {
    const { remembered } = this;
    if (remembered.has(value) || value.length > LONGEST_TEXT) return;
    if (remembered.size >= MOST_REMEMBERED) return;
    // With no name, only long words count, so that ordinary text stays readable.
    this.scrub = masker(Array.from(remembered.add(value), (secret) => ['', secret]));
  }

  private text(whole: string): string {
    // Cut once more afterwards, so that no secret is cut before it is found.
    const text = this.scrub(whole.slice(0, 2 * LONGEST_TEXT))
      .replace(URL_TEXT, (url) =>
        url.replace(/\/\/[^/]*@/, `//${MASK}@`).replace(/\?.+/, `?${MASK}`),
      )
      .replace(CREDENTIALS, `$1 ${MASK}`)
      .replace(ASSIGNMENT, `$1=${MASK}`);
    return whole.length > LONGEST_TEXT
      ? `${text.slice(0, LONGEST_TEXT)}… (${whole.length} characters)`
      : text;
  }
}

function isSecretFlag(arg: unknown): boolean {
  return typeof arg === 'string' && /^--?[\w-]+$/.test(arg) && looksSecret(arg);
}

function mapChildren(
  value: unknown,
  depth: number,
  map: (child: unknown, key: string) => unknown,
): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (depth > DEEPEST) return '…';
  if (Array.isArray(value)) return value.map((child) => map(child, ''));
  return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, map(child, key)]));
}
