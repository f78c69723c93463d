import type { Acp, TerminalHandlers } from 'nestjs-acp';
import { OutputBuffer } from '#internal';

/** What a scripted command does: its output, or that with an exit code. */
export type ScriptedCommand = string | { output?: string; exitCode?: number };

const NOT_FOUND = 127;

/** Terminals whose commands have ended as they start. Each command line is added to `ran`. */
export function scriptedTerminals(
  commands: Readonly<Record<string, ScriptedCommand>>,
  ran: string[],
): TerminalHandlers {
  const script = new Map(Object.entries(commands));
  const terminals = new Map<string, Acp.TerminalOutputResponse>();
  let count = 0;
  return {
    create({ command, args = [], outputByteLimit }) {
      const line = [command, ...args].join(' ');
      ran.push(line);
      const result = script.get(line) ?? { output: `${line}: not scripted\n`, exitCode: NOT_FOUND };
      const { output = '', exitCode = 0 } =
        typeof result === 'string' ? { output: result } : result;
      const buffer = new OutputBuffer(outputByteLimit ?? Infinity);
      buffer.append(output);
      const terminalId = `terminal-${++count}`;
      terminals.set(terminalId, {
        output: buffer.read(),
        truncated: buffer.truncated,
        exitStatus: { exitCode, signal: null },
      });
      return { terminalId };
    },
    output: ({ terminalId }) => terminals.get(terminalId)!,
    waitForExit: ({ terminalId }) => terminals.get(terminalId)!.exitStatus!,
    kill: () => undefined,
    release: ({ terminalId }) => void terminals.delete(terminalId),
  };
}
