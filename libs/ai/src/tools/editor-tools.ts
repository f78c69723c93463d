import type { Tool } from 'ai';
import {
  type ExecuteResult,
  type PromptContext,
  RequestError,
  type ToolCall,
  type ToolDetails,
} from 'nestjs-acp';
import { z } from 'zod';
import { ErrorCode, messageOf, StepQueue } from '#portable';
import { startOf, whole } from '../content/text.js';
import { CallReports, type Perform } from './call-reports.js';
import { SELF_REPORTING } from './self-reporting.js';

export interface EditorToolsOptions {
  /** Whether a write or a command asks the user first. A function is asked each time. Default: `true`. */
  permission?: boolean | (() => boolean);
}

/** A tool of the AI SDK. A handler can also call `execute` itself, as for a slash command. */
export type EditorTool<Input, Output> = {
  execute(this: void, input: Input, call?: { toolCallId: string }): Promise<Output>;
} & Tool<Input, Output>;

/** Each tool is there only if the client has its capability. */
export type EditorTools = Record<string, Tool> & {
  read_file?: EditorTool<{ path: string; line?: number; limit?: number }, string>;
  write_file?: EditorTool<{ path: string; content: string }, string>;
  run_command?: EditorTool<{ command: string; args: string[] }, ExecuteResult>;
};

interface Definition<Input, Output> {
  description: string;
  inputSchema: z.ZodType<Input>;
  isReadOnly?: boolean;
  describe(this: void, input: Input): Pick<ToolDetails, 'title' | 'kind'>;
  prepare(input: Input): Partial<ToolDetails> | Promise<Partial<ToolDetails>>;
  work(input: Input, call: ToolCall): Promise<Output>;
  /** What the model gets of the result. */
  summary(output: Output): string;
}

/** How many characters of one result the model is given. */
const LONGEST_RESULT = 30_000;

const path = z.string().min(1).describe('Absolute, or relative to the working directory');
const READ = z.object({
  path,
  line: z.int().min(1).optional().describe('The first line, counted from 1'),
  limit: z.int().min(1).optional().describe('How many lines'),
});
const WRITE = z.object({ path, content: z.string().describe("The file's whole new text") });
const RUN = z.object({
  command: z.string().min(1).describe('Only the program, with no arguments or shell syntax'),
  args: z.array(z.string()).default([]),
});

/**
 * The client's files and terminals as tools. They act on the user's machine, one at a time and in the
 * model's order. A write shows its diff.
 */
export function editorTools(
  // oxlint-disable-next-line typescript/no-explicit-any -- A turn with any user and state will do.
  turn: PromptContext<any, any>,
  options: EditorToolsOptions = {},
): EditorTools {
  const { permission = true } = options;
  const asks = (): boolean => (typeof permission === 'function' ? permission() : permission);
  const { readTextFile, writeTextFile, terminal } = turn.capabilities;
  const define = toolFactory(turn);
  const tools = {
    read_file:
      readTextFile &&
      define({
        description: 'Read a text file, or some lines.',
        inputSchema: READ,
        isReadOnly: true,
        describe: ({ path }) => ({ title: `Read ${path}`, kind: 'read' }),
        prepare: ({ path }) => ({ locations: [path] }),
        work: ({ path, line, limit }) => turn.readFile(path, { line, limit }),
        summary: (text) => startOf(text, LONGEST_RESULT, ' Read on with line and limit.'),
      }),
    write_file:
      writeTextFile &&
      define({
        description: 'Create or replace a text file.',
        inputSchema: WRITE,
        describe: ({ path }) => ({ title: `Write ${path}`, kind: 'edit' }),
        prepare: async ({ path, content }) => ({
          locations: [path],
          ...(await previewOf(turn, path, content)),
          permission: asks(),
        }),
        work: ({ path, content }) => turn.writeFile(path, content).then(() => 'Done.'),
        summary: (text) => text,
      }),
    run_command:
      terminal &&
      define({
        description: 'Run a program in the working directory, and wait for it to end.',
        inputSchema: RUN,
        describe: ({ command, args }) => ({
          title: `Run ${[command, ...args].map(quoted).join(' ')}`,
          kind: 'execute',
        }),
        prepare: () => ({ permission: asks() }),
        work: ({ command, args }, call) => call.execute(command, args),
        summary: outcomeOf,
      }),
  };
  return Object.fromEntries(Object.entries(tools).filter(([, tool]) => tool)) as EditorTools;
}

/** The AI SDK starts a step's calls at once, but a command must see the write that came before it. */
function toolFactory(turn: PromptContext): <I, O>(definition: Definition<I, O>) => object {
  const calls = new StepQueue();
  return <Input, Output>(definition: Definition<Input, Output>) => {
    const { description, inputSchema, describe, isReadOnly } = definition;
    const result = (output: Output): object => ({ rawOutput: definition.summary(output) });
    const run = (
      input: Input,
      perform: Perform,
      { signal }: { signal?: AbortSignal },
    ): Promise<Output> =>
      calls.run(async () => {
        signal?.throwIfAborted();
        const details = {
          ...describe(input),
          rawInput: input,
          repeatable: isReadOnly,
          ...(await definition.prepare(input)),
        };
        return perform({ ...details, result }, (call) => definition.work(input, call));
      });
    const execute = (
      input: Input,
      call?: { toolCallId: string; abortSignal?: AbortSignal },
    ): Promise<Output> =>
      run(input, CallReports.of(turn).performer(call?.toolCallId ?? ''), {
        signal: call?.abortSignal,
      });
    SELF_REPORTING.set(execute, { describe, run, isReadOnly });
    const toModelOutput = ({ output }: { output: Output }): object => ({
      type: 'text',
      value: definition.summary(output),
    });
    return { description, inputSchema, execute, toModelOutput };
  };
}

/** A diff with no old text says that the file is new, so a file that can't be read gets a warning. */
async function previewOf(
  turn: PromptContext,
  path: string,
  newText: string,
): Promise<Pick<ToolDetails, 'diff' | 'content'>> {
  const diff = { path, newText };
  try {
    return { diff: { ...diff, oldText: await turn.readFile(path) } };
  } catch (error) {
    turn.signal.throwIfAborted();
    if (isMissing(error)) return { diff };
    const note = `This replaces whatever the file holds, which can't be shown. ${messageOf(error)}`;
    return { diff, content: note };
  }
}

/** Some clients pass on the system's error in place of the protocol's. */
function isMissing(error: unknown): boolean {
  if (!(error instanceof RequestError)) return false;
  const { code, message, data } = error;
  return code === ErrorCode.notFound || /\bENOENT\b/.test(JSON.stringify([message, data]));
}

/** Whoever allows a command has to see where each argument ends. */
function quoted(word: string): string {
  return /^[^\s"']+$/.test(word) ? word : JSON.stringify(word);
}

function outcomeOf({ output, truncated, exitCode, signal }: ExecuteResult): string {
  const cut = truncated || output.length > LONGEST_RESULT ? '[The start is left out.]\n' : '';
  const end = signal ? `Ended by ${signal}` : `Exit code ${exitCode}`;
  return `${cut}${whole(output.slice(-LONGEST_RESULT))}\n[${end}]`;
}
