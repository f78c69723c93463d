import { randomUUID } from 'node:crypto';
import { type Acp, allowAll, type PermissionContext, rejectAll, RequestError } from 'nestjs-acp';
import type { Action } from './actions.js';
import type { Keyboard } from './keyboard.js';
import type { Screen } from './screen.js';

const FORBIDDEN = 403;

const OWN_OPTIONS: Acp.PermissionOption[] = [
  { optionId: 'once', name: 'Allow', kind: 'allow_once' },
  { optionId: 'always', name: 'Allow all files and commands in this chat', kind: 'allow_always' },
  { optionId: 'no', name: 'Reject', kind: 'reject_once' },
];

/** What the user allows: by `--yes`, by answering, or with no terminal nothing. */
export class Consent {
  keyboard: Keyboard | undefined;
  /** The agent's calls that were allowed in this turn, and have not been acted on. */
  private readonly granted = new Set<Acp.ToolCallUpdate>();
  private isTrusted = false;
  /** Questions are put one at a time. */
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly screen: Screen,
    private readonly allowsAll: boolean,
  ) {}

  newTurn(): void {
    this.granted.clear();
  }

  /** Answers the agent's permission request. */
  async answer(
    request: Acp.RequestPermissionRequest,
    { toolCall, signal }: PermissionContext,
  ): Promise<Acp.RequestPermissionResponse | string> {
    if (this.allowsAll) return allowAll(request);
    const option = await this.choose(toolCall, request.options, signal);
    if (option?.kind.startsWith('allow')) this.granted.add(toolCall);
    return option?.optionId ?? rejectAll(request);
  }

  /**
   * Throws unless a remote agent may do this here. A permission that the user gave it covers the
   * action that it showed, once. For any other, the user is asked.
   */
  async require({ shown, isShownBy }: Action, signal: AbortSignal): Promise<void> {
    if (this.allowsAll || this.isTrusted) return;
    const grant = [...this.granted].find(isShownBy);
    if (grant && this.granted.delete(grant)) return;
    const toolCall = { ...shown, toolCallId: randomUUID() };
    const option = await this.choose(toolCall, OWN_OPTIONS, signal);
    this.isTrusted ||= option?.kind === 'allow_always';
    if (!option?.kind.startsWith('allow'))
      throw new RequestError(FORBIDDEN, 'The user did not allow this.');
  }

  private choose(
    toolCall: Acp.ToolCallUpdate,
    options: Acp.PermissionOption[],
    signal: AbortSignal,
  ): Promise<Acp.PermissionOption | undefined> {
    const { screen, keyboard } = this;
    const choice = this.queue.then(async () => {
      if (signal.aborted) return undefined;
      screen.toolCalls.update({ ...toolCall, status: 'pending' });
      screen.toolCalls.input(toolCall);
      const title = toolCall.title ?? 'a tool call';
      if (!keyboard) {
        const sentence = /[.?!]$/.test(title) ? title : `${title}.`;
        screen.line(`Rejected: ${sentence} To allow it, pass --yes.`, 'yellow');
        return undefined;
      }
      screen.line(`Allow ${title}?`, 'yellow');
      for (const [index, { name }] of options.entries()) screen.line(`  ${index + 1}. ${name}`);
      // A `y` must not grant more than this one action.
      const once = options.find(({ kind }) => kind === 'allow_once');
      const choices = `1-${options.length}${once ? ', y' : ''} or n`;
      for (;;) {
        const typed = await keyboard.ask(`Choose ${choices}: `, signal);
        const word = typed?.trim().toLowerCase();
        if (word === undefined || word === 'n' || word === 'no') return undefined;
        const isYes = /^y(es)?$/.test(word);
        const option = isYes ? once : options[Number(word) - 1];
        if (option) return option;
        const fault = isYes ? 'No option allows this only once. ' : '';
        screen.line(`${fault}Type an option's number, or n to reject.`, 'yellow');
      }
    });
    this.queue = choice.catch(() => {});
    return choice;
  }
}
