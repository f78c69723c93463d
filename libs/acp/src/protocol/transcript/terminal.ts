import type { TranscriptTerminal } from './entries.js';
import { GrowingText } from './growing-text.js';

const KEPT = 4 * 1024 * 1024;

/** Version 2's `terminal_update` and `terminal_output_chunk`. Their output is in base64. */
export interface TerminalUpdate {
  terminalId: string;
  data?: string;
  command?: string | null;
  output?: { data: string } | null;
  exitStatus?: TranscriptTerminal['exitStatus'] | null;
}

/** Adds up what is reported of one command. */
export class Terminal {
  /** Replaced at each change. */
  state: TranscriptTerminal;
  private text = new GrowingText();
  private decoder = new TextDecoder();

  constructor(terminalId: string) {
    this.state = { terminalId, output: '' };
  }

  append(chunk: string): void {
    const output = this.text.append(chunk);
    this.state = { ...this.state, output };
    if (output.length <= 2 * KEPT) return;
    this.text = new GrowingText(output.slice(-KEPT - 1).replace(/^[\udc00-\udfff]/, ''));
    this.state = { ...this.state, output: this.text.value, truncated: true };
  }

  apply({ data, command, output, exitStatus }: Omit<TerminalUpdate, 'terminalId'>): void {
    const state = (this.state = { ...this.state });
    if (command === null) delete state.command;
    else if (command !== undefined) state.command = command;
    if (exitStatus === null) delete state.exitStatus;
    else if (exitStatus) state.exitStatus = exitStatus;
    if (output !== undefined) {
      this.text = new GrowingText();
      this.decoder = new TextDecoder();
      state.output = '';
      delete state.truncated;
    }
    const encoded = output?.data ?? data;
    if (encoded) this.append(this.decoder.decode(bytesOf(encoded), { stream: true }));
  }
}

function bytesOf(base64: string): Uint8Array {
  try {
    return Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));
  } catch {
    // One chunk that is not base64 must not cost the rest of the conversation.
    return new Uint8Array();
  }
}
