import { setTimeout } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import {
  type Acp,
  AcpCapabilityError,
  AcpOutcomeUnknownError,
  AcpPermissionError,
  type NegotiatedCapabilities,
  type PromptContext,
  RequestError,
} from 'nestjs-acp';
import { toolsOf } from '../session-options.js';
import { codeBlock, firstWord, literal, numbered, words } from './text.js';

const COMMANDS = {
  read: { description: 'Show a file', hint: 'PATH' },
  write: { description: 'Write a file', hint: 'PATH TEXT…' },
  run: { description: 'Run a command in a terminal', hint: 'COMMAND ARGS…' },
  plan: { description: 'Make a plan and work through it', hint: '' },
  sleep: { description: 'Wait, until cancelled', hint: 'MS' },
  stream: { description: 'Send N chunks of 32 bytes', hint: 'N' },
};

type Name = keyof typeof COMMANDS;

const NEEDS: Partial<Record<string, keyof NegotiatedCapabilities>> = {
  read: 'readTextFile',
  write: 'writeTextFile',
  run: 'terminal',
};

const PLAN = ['Read the request', 'Do the work', 'Check the result'];
const LONGEST_SLEEP = 2 ** 31 - 1;

/** The slash commands. Each gives the text that ends its turn. */
@Injectable()
export class CommandsService {
  /** The commands that a client with these capabilities can run. */
  availableTo(capabilities: NegotiatedCapabilities): Acp.AvailableCommand[] {
    return Object.entries(COMMANDS)
      .filter(([name]) => !NEEDS[name] || capabilities[NEEDS[name]])
      .map(([name, { description, hint }]) => ({
        name,
        description,
        ...(hint && { input: { hint } }),
      }));
  }

  /** Runs the command that the prompt starts with; `undefined` if it starts with none. */
  execute(turn: PromptContext): Promise<string> | undefined {
    const [taken, name = ''] = /^\s*\/(\w+)(?!\S)/.exec(turn.text) ?? [];
    if (!taken || !Object.hasOwn(COMMANDS, name)) return undefined;
    return this[name as Name](turn, turn.text.slice(taken.length)).catch((error: unknown) => {
      if (error instanceof AcpPermissionError) return `/${name} was not allowed.`;
      if (error instanceof AcpOutcomeUnknownError)
        return `/${name} was cut off by a restart, and may have taken effect.`;
      // The client refused, or can't do it. That is an answer for the user, and no fault of ours.
      if (error instanceof AcpCapabilityError || error instanceof RequestError) {
        return `/${name} failed. ${literal(error.message)}`;
      }
      throw error;
    });
  }

  async read(turn: PromptContext, input: string): Promise<string> {
    const path = input.trim().replace(/^(["'])(.*)\1$/, '$2');
    if (!path) return usage('read');
    const text = await (toolsOf(turn).read_file ?? lacks('fs.readTextFile')).execute({ path });
    return codeBlock(turn.session.config.listing === 'numbered' ? numbered(text) : text);
  }

  async write(turn: PromptContext, input: string): Promise<string> {
    const [path, text] = firstWord(input);
    if (!path) return usage('write');
    await (toolsOf(turn).write_file ?? lacks('fs.writeTextFile')).execute({ path, content: text });
    return `Wrote ${literal(path)}.`;
  }

  async run(turn: PromptContext, input: string): Promise<string> {
    const [command, ...args] = words(input);
    if (!command) return usage('run');
    const tool = toolsOf(turn).run_command ?? lacks('terminal');
    const { output, exitCode, signal } = await tool.execute({ command, args });
    const end = signal ? `was ended by ${literal(signal)}` : `exited with ${exitCode}`;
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

function lacks(capability: string): never {
  throw new AcpCapabilityError(capability, 'client');
}

function usage(name: Name): string {
  return `Usage: /${name} ${COMMANDS[name].hint}`;
}

function wholeNumber(input: string): number | undefined {
  return /^\s*\d+\s*$/.test(input) ? Number(input) : undefined;
}
