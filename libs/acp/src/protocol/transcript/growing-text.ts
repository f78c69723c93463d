const BATCH = 1024;

/**
 * Text that arrives in chunks. They are joined in batches, because a string that is built with `+`
 * alone keeps every chunk and a node for it alive.
 */
export class GrowingText {
  private joined: string;
  private chunks: string[] = [];

  constructor(public value = '') {
    this.joined = value;
  }

  append(chunk: string): string {
    if (this.chunks.push(chunk) < BATCH) return (this.value += chunk);
    this.value = this.joined += this.chunks.join('');
    this.chunks = [];
    return this.value;
  }
}
