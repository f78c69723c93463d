import { setTimeout } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import {
  type Acp,
  AcpCapabilityError,
  AcpPermissionError,
  type PromptContext,
  RequestError,
} from 'nestjs-acp';
import { WorkspaceService } from '../workspace.service.js';
import { codeBlock, firstWord, numbered, words } from './text.js';

const COMMANDS = {
  read: { description: 'Show a file', hint: 'PATH' },
  write: { description: 'Write a file', hint: 'PATH TEXT…' },
  run: { description: 'Run a command in a terminal', hint: 'COMMAND ARGS…' },
  plan: { description: 'Make a plan and work through it', hint: '' },
  sleep: { description: 'Wait, until cancelled', hint: 'MS' },
  stream: { description: 'Send N chunks of 32 bytes', hint: 'N' },
};

type Name = keyof typeof COMMANDS;

const PLAN = ['Read the request', 'Do the work', 'Check the result'];
const LONGEST_SLEEP = 2 ** 31 - 1;

/** The slash commands. Each gives the text that ends its turn. */
@Injectable()
export class CommandsService {
  readonly available: Acp.AvailableCommand[] = Object.entries(COMMANDS).map(
    ([name, { description, hint }]) => ({ name, description, ...(hint && { input: { hint } }) }),
  );

  constructor(private readonly workspace: WorkspaceService) {}

  /** Runs the command that the prompt starts with; `undefined` if it starts with none. */
  execute(turn: PromptContext): Promise<string> | undefined {
    const [taken, name = ''] = /^\s*\/(\w+)(?!\S)/.exec(turn.text) ?? [];
    if (!taken || !Object.hasOwn(COMMANDS, name)) return undefined;
    return this[name as Name](turn, turn.text.slice(taken.length)).catch((error: unknown) => {
      if (error instanceof AcpPermissionError) return `/${name} was not allowed.`;
      // The client refused, or can't do it. That is an answer for the user, and no fault of ours.
      if (error instanceof AcpCapabilityError || error instanceof RequestError) {
        return `/${name} failed. ${error.message}`;
      }
      throw error;
    });
  }

  async read(turn: PromptContext, input: string): Promise<string> {
    const path = input.trim().replace(/^(["'])(.*)\1$/, '$2');
    if (!path) return usage('read');
    const text = await this.workspace.read(turn, { path });
    return codeBlock(turn.session.config.listing === 'numbered' ? numbered(text) : text);
  }

  async write(turn: PromptContext, input: string): Promise<string> {
    const [path, text] = firstWord(input);
    if (!path) return usage('write');
    await this.workspace.write(turn, { path, content: text });
    return `Wrote ${path}.`;
  }

  async run(turn: PromptContext, input: string): Promise<string> {
    const [command, ...args] = words(input);
    if (!command) return usage('run');
    const { output, exitCode, signal } = await this.workspace.run(turn, { command, args });
    const end = signal ? `was ended by ${signal}` : `exited with ${exitCode}`;
    return `${output && codeBlock(output)}The command ${end}.`;
  }

  async plan(turn: PromptContext): Promise<string> {
    const at = (step: number, done: number): Acp.PlanEntryStatus =>
      step < done ? 'completed' : step === done ? 'in_progress' : 'pending';
    for (let done = -1; done <= PLAN.length; done++) {
      await turn.sendPlan(PLAN.map((content, step) => ({ content, status: at(step, done) })));
      if (done < PLAN.length) await setTimeout(100, undefined, { signal: turn.signal });
    }
    return 'The plan is done.';
  }

  async sleep(turn: PromptContext, input: string): Promise<string> {
    const ms = wholeNumber(input);
    if (ms === undefined) return usage('sleep');
    for (let left = ms; left > 0; left -= LONGEST_SLEEP) {
      await setTimeout(Math.min(left, LONGEST_SLEEP), undefined, { signal: turn.signal });
    }
    return `Slept for ${ms} ms.`;
  }

  async stream(turn: PromptContext, input: string): Promise<string> {
    const count = wholeNumber(input);
    if (count === undefined) return usage('stream');
    for (let index = 0; index < count && !turn.isCancelled; index++) {
      await turn.sendMessage(`${String(index).padStart(31, '.')}\n`);
    }
    return '';
  }
}

function usage(name: Name): string {
  return `Usage: /${name} ${COMMANDS[name].hint}`;
}

function wholeNumber(input: string): number | undefined {
  return /^\s*\d+\s*$/.test(input) ? Number(input) : undefined;
}
