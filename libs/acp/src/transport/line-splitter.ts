import { type DecodeLimits, tooLarge, type Unreadable } from './decode.js';
import { EnvelopeScanner } from './envelope-scanner.js';

const NEWLINE = 0x0a;
/** A BOM and a CR, which don't count towards the limit. */
const SLACK = 4;

/** Cuts bytes into lines. A line past the size limit is scanned for its id, and not kept. */
export class LineSplitter {
  private parts: Buffer[] = [];
  private size = 0;
  private overflow: EnvelopeScanner | undefined;

  constructor(
    private readonly limits: DecodeLimits,
    private readonly onLine: (line: Buffer | Unreadable) => void,
  ) {}

  push(chunk: Buffer): void {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end !== -1; end = chunk.indexOf(NEWLINE, start)) {
      this.append(chunk.subarray(start, end));
      this.endLine();
      start = end + 1;
    }
    if (start < chunk.length) this.append(chunk.subarray(start));
  }

  /** Ends the current line; at the end of input, the last one needs no newline. */
  endLine(): void {
    const { parts, overflow } = this;
    this.parts = [];
    this.size = 0;
    this.overflow = undefined;
    if (overflow) this.onLine(tooLarge(this.limits, overflow));
    else if (parts[0]) this.onLine(parts.length === 1 ? parts[0] : Buffer.concat(parts));
  }

  private append(part: Buffer): void {
    this.parts.push(part);
    this.size += part.length;
    if (this.size <= this.limits.messageBytes + SLACK) return;
    this.overflow ??= new EnvelopeScanner();
    for (const held of this.parts.splice(0)) this.overflow.scan(held);
  }
}
