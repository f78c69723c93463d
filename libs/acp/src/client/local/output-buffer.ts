/** The last bytes of a command's output, cut at a character's start. */
export class OutputBuffer {
  truncated = false;
  private parts: string[] = [];
  private bytes = 0;

  constructor(private readonly limit: number) {}

  append(text: string): void {
    this.parts.push(text);
    this.bytes += Buffer.byteLength(text);
    // Cutting copies what is kept, so it waits until there is as much to drop.
    if (this.bytes > 2 * this.limit) this.cut();
  }

  read(): string {
    if (this.bytes > this.limit) this.cut();
    return this.parts.join('');
  }

  private cut(): void {
    const all = Buffer.from(this.parts.join(''));
    let start = all.length - this.limit;
    while (start < all.length && (all[start]! & 0xc0) === 0x80) start++;
    this.parts = [all.toString('utf8', start)];
    this.bytes = all.length - start;
    this.truncated = true;
  }
}
