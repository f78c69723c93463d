import { Injectable } from '@nestjs/common';
import type { ExecuteResult, PromptContext } from 'nestjs-acp';
import { asksPermission } from './session-options.js';

/** The agent's tools. They work on the user's machine, through the client, and show as tool calls. */
@Injectable()
export class WorkspaceService {
  read(turn: PromptContext, path: string): Promise<string> {
    return turn.tool({ title: `Read ${path}`, kind: 'read', locations: [path] }, () =>
      turn.readFile(path),
    );
  }

  async write(turn: PromptContext, path: string, newText: string): Promise<void> {
    const oldText = await turn.readFile(path).catch(() => undefined);
    await turn.tool(
      {
        title: `Write ${path}`,
        kind: 'edit',
        locations: [path],
        diff: { path, oldText, newText },
        permission: asksPermission(turn),
      },
      () => turn.writeFile(path, newText),
    );
  }

  run(turn: PromptContext, command: string, args: string[]): Promise<ExecuteResult> {
    return turn.tool(
      {
        title: `Run ${[command, ...args].join(' ')}`,
        kind: 'execute',
        rawInput: { command, args },
        permission: asksPermission(turn),
      },
      (call) => call.execute(command, args),
    );
  }
}
