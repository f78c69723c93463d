import type { TranscriptTerminal } from './entries.js';

/** What one update says of a command that the agent runs itself. */
export interface TerminalReport {
  terminalId: string;
  /** The output since the last report. */
  output: string;
  exitStatus?: TranscriptTerminal['exitStatus'];
}

interface Part {
  terminal_id?: unknown;
  data?: unknown;
  exit_code?: unknown;
  signal?: unknown;
}

/** The keys of a tool call's `_meta` in which the Codex and Claude adapters report a command. */
export const TERMINAL_META_KEYS: readonly string[] = [
  'terminal_info',
  'terminal_output',
  'terminal_output_delta',
  'terminal_exit',
];

/**
 * In the `_meta` of a tool call's content item, with the value `true`: the item repeats a command's
 * output, for clients that don't read those keys.
 */
export const TERMINAL_TEXT = 'nestjs-acp/terminalText';

/** The content for a client that reads those keys. */
export function withoutTerminalText<Item extends { _meta?: Record<string, unknown> | null }>(
  content: readonly Item[],
): Item[] {
  return content.filter((item) => !item._meta?.[TERMINAL_TEXT]);
}

/** Reads those keys. Gives nothing for an update that has none of them. */
export function terminalReportIn({
  toolCallId,
  _meta,
}: {
  toolCallId: string;
  _meta?: Record<string, unknown> | null;
}): TerminalReport | undefined {
  if (!_meta) return undefined;
  const [info, output, delta, exit] = TERMINAL_META_KEYS.map(
    (key) => _meta[key] as Part | null | undefined,
  );
  const part = info ?? output ?? delta ?? exit;
  if (!part) return undefined;
  const data = (output ?? delta)?.data;
  return {
    terminalId: typeof part.terminal_id === 'string' ? part.terminal_id : toolCallId,
    output: typeof data === 'string' ? data : '',
    ...(exit && {
      exitStatus: {
        exitCode: typeof exit.exit_code === 'number' ? exit.exit_code : null,
        signal: typeof exit.signal === 'string' ? exit.signal : null,
      },
    }),
  };
}
