import { Injectable } from '@nestjs/common';
import { tool, type ToolResultPart, type ToolSet } from 'ai';
import {
  type Acp,
  AcpCapabilityError,
  AcpPermissionError,
  type ExecuteResult,
  type PromptContext,
  RequestError,
} from 'nestjs-acp';
import { z } from 'zod';
import { WorkspaceService } from '../workspace.service.js';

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
  command: z.string().min(1).describe('The program'),
  args: z.array(z.string()).default([]),
});

/** The tool behind each kind of call in a session's history. */
export const TOOL_OF_KIND: Partial<Record<Acp.ToolKind, string>> = {
  read: 'read_file',
  edit: 'write_file',
  execute: 'run_command',
};

/** The workspace, as tools for the model. */
@Injectable()
export class ToolsService {
  constructor(private readonly workspace: WorkspaceService) {}

  /** The tools that this client can serve. */
  offeredTo({ capabilities }: PromptContext): ToolSet {
    return {
      ...(capabilities.readTextFile && {
        read_file: tool({ description: 'Read a text file, or some lines.', inputSchema: READ }),
      }),
      ...(capabilities.writeTextFile && {
        write_file: tool({ description: 'Create or replace a text file.', inputSchema: WRITE }),
      }),
      ...(capabilities.terminal && {
        run_command: tool({
          description: 'Run a program in the working directory, and wait for it to end.',
          inputSchema: RUN,
        }),
      }),
    };
  }

  /** Runs a call. A refusal or the client's error is a result too, which the model can act on. */
  async call(turn: PromptContext, name: string, input: unknown): Promise<ToolResultPart['output']> {
    try {
      return { type: 'text', value: await this.run(turn, name, input) };
    } catch (error) {
      turn.signal.throwIfAborted();
      if (error instanceof AcpPermissionError) {
        return { type: 'error-text', value: 'The user did not allow this.' };
      }
      if (error instanceof RequestError || error instanceof AcpCapabilityError) {
        return { type: 'error-text', value: error.message };
      }
      throw error;
    }
  }

  private async run(turn: PromptContext, name: string, input: unknown): Promise<string> {
    if (name === 'read_file') {
      return startOf(await this.workspace.read(turn, READ.parse(input), startOf));
    }
    if (name === 'run_command') {
      return outcomeOf(await this.workspace.run(turn, RUN.parse(input), outcomeOf));
    }
    await this.workspace.write(turn, WRITE.parse(input));
    return 'Done.';
  }
}

function startOf(text: string): string {
  if (text.length <= LONGEST_RESULT) return text;
  const rest = text.length - LONGEST_RESULT;
  return `${whole(text.slice(0, LONGEST_RESULT))}\n[${rest} more characters. Read on with line and limit.]`;
}

function outcomeOf({ output, truncated, exitCode, signal }: ExecuteResult): string {
  const cut = truncated || output.length > LONGEST_RESULT ? '[The start is left out.]\n' : '';
  const end = signal ? `Ended by ${signal}` : `Exit code ${exitCode}`;
  return `${cut}${whole(output.slice(-LONGEST_RESULT))}\n[${end}]`;
}

/** Endpoints refuse half of a surrogate pair. */
function whole(cut: string): string {
  return cut.replace(/^[\udc00-\udfff]|[\ud800-\udbff]$/g, '');
}
