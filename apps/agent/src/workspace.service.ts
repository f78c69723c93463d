import { Injectable } from '@nestjs/common';
import type { ExecuteResult, PromptContext } from 'nestjs-acp';
import { asksPermission } from './session-options.js';

/** What to keep of a result in its tool call, from where the model later remembers it. */
type Summary<Result> = (result: Result) => string;

/** The agent's tools. They work on the user's machine, through the client, and show as tool calls. */
@Injectable()
export class WorkspaceService {
  read(
    turn: PromptContext,
    input: { path: string; line?: number; limit?: number },
    summary?: Summary<string>,
  ): Promise<string> {
    const { path, ...range } = input;
    return turn.tool(
      { title: `Read ${path}`, kind: 'read', locations: [path], rawInput: input },
      async (call) => {
        const text = await turn.readFile(path, range);
        if (summary) await call.update({ rawOutput: summary(text) });
        return text;
      },
    );
  }

  async write(turn: PromptContext, input: { path: string; content: string }): Promise<void> {
    const { path, content: newText } = input;
    const oldText = await turn.readFile(path).catch(() => undefined);
    await turn.tool(
      {
        title: `Write ${path}`,
        kind: 'edit',
        locations: [path],
        rawInput: input,
        diff: { path, oldText, newText },
        permission: asksPermission(turn),
      },
      () => turn.writeFile(path, newText),
    );
  }

  run(
    turn: PromptContext,
    input: { command: string; args: string[] },
    summary?: Summary<ExecuteResult>,
  ): Promise<ExecuteResult> {
    const { command, args } = input;
    return turn.tool(
      {
        title: `Run ${[command, ...args].map(quoted).join(' ')}`,
        kind: 'execute',
        rawInput: input,
        permission: asksPermission(turn),
      },
      async (call) => {
        const result = await call.execute(command, args);
        if (summary) await call.update({ rawOutput: summary(result) });
        return result;
      },
    );
  }
}

/** Whoever allows a command has to see where each argument ends. */
function quoted(word: string): string {
  return /^[^\s"']+$/.test(word) ? word : JSON.stringify(word);
}
