import type { JsonRpcId } from '@agentclientprotocol/sdk';

const [QUOTE, BACKSLASH, COLON, COMMA] = [0x22, 0x5c, 0x3a, 0x2c];
const [OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY] = [0x7b, 0x7d, 0x5b, 0x5d];
const LONGEST_TOKEN = 1024;

/**
 * Reads a message's depth, its `id` and whether it has a `method` from its bytes, in constant
 * memory. A message that is too large or deep to parse can so still be answered under its own id.
 */
export class EnvelopeScanner {
  id: JsonRpcId | undefined;
  hasMethod = false;
  maxDepth = 0;
  private depth = 0;
  private inString = false;
  private escaped = false;
  private key: string | undefined;
  /** The bytes of the top-level key or value being read. */
  private token: number[] = [];

  scan(bytes: Uint8Array): this {
    for (let i = 0; i < bytes.length; i++) {
      const byte = bytes[i]!;
      if (this.inString) {
        if (this.escaped) this.escaped = false;
        else if (byte === BACKSLASH) this.escaped = true;
        else if (byte === QUOTE) this.inString = false;
      } else if (byte === QUOTE) {
        this.inString = true;
      } else if (this.punctuate(byte)) {
        continue;
      }
      if (this.depth === 1 && this.token.length < LONGEST_TOKEN) this.token.push(byte);
    }
    return this;
  }

  private punctuate(byte: number): boolean {
    if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
      this.maxDepth = Math.max(this.maxDepth, ++this.depth);
    } else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) {
      if (this.depth-- === 1) this.endValue();
    } else if (this.depth === 1 && byte === COLON) {
      this.key = this.readToken(['"id"', '"method"']);
      this.hasMethod ||= this.key === '"method"';
    } else if (this.depth === 1 && byte === COMMA) {
      this.endValue();
    } else {
      return false;
    }
    return true;
  }

  private readToken(wanted: string[]): string | undefined {
    const token = this.token.length < 32 && String.fromCharCode(...this.token).trim();
    this.token = [];
    return wanted.find((key) => key === token);
  }

  private endValue(): void {
    if (this.key === '"id"') {
      try {
        const id: unknown = JSON.parse(Buffer.from(this.token).toString());
        if (isId(id)) this.id = id;
      } catch {
        // An id that can't be read is answered as null.
      }
    }
    this.key = undefined;
    this.token.length = 0;
  }
}

export function isId(value: unknown): value is JsonRpcId {
  return value === null || typeof value === 'string' || Number.isFinite(value);
}
