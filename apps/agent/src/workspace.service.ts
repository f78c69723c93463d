import { Injectable } from '@nestjs/common';
import { type ExecuteResult, type PromptContext, RequestError, type ToolDetails } from 'nestjs-acp';
import { asksPermission } from './session-options.js';

const NOT_FOUND = -32_002;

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
    await turn.tool(
      {
        title: `Write ${path}`,
        kind: 'edit',
        locations: [path],
        rawInput: input,
        ...(await previewOf(turn, path, newText)),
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
    const note = `This replaces whatever the file holds, which can't be shown. ${(error as Error).message}`;
    return { diff, content: note };
  }
}

/** Some clients pass on the system's error in place of the protocol's. */
function isMissing(error: unknown): boolean {
  if (!(error instanceof RequestError)) return false;
  return error.code === NOT_FOUND || /\bENOENT\b/.test(JSON.stringify([error.message, error.data]));
}

/** Whoever allows a command has to see where each argument ends. */
function quoted(word: string): string {
  return /^[^\s"']+$/.test(word) ? word : JSON.stringify(word);
}
