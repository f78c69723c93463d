import type { TranscriptTerminal } from 'nestjs-acp/browser';
import type { VNode } from 'preact';
import { Code } from '../text/code.js';

const LONGEST_SHOWN = 100_000;

/** Colours, cursor moves and window titles, which mean something only to a terminal. */
// oxlint-disable-next-line no-control-regex
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))/g;

/** A command that the agent ran on its own side. */
export function Terminal({ terminal }: { terminal: TranscriptTerminal }): VNode {
  const { output, truncated, exitStatus } = terminal;
  const isCut = truncated || output.length > LONGEST_SHOWN;
  const { signal, exitCode } = exitStatus ?? {};
  const end = signal ? `Ended by ${signal}` : exitCode != null && `Exit code ${exitCode}`;
  return (
    <div class="terminal">
      {isCut && <p class="muted">Only the end of the output is shown.</p>}
      {output && <Code text={output.slice(-LONGEST_SHOWN).replace(ESCAPES, '').trimEnd()} />}
      {end && <p class="muted">{end}</p>}
    </div>
  );
}
