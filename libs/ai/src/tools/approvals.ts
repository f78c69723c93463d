import type { Tool } from 'ai';
import type { ApprovalRequest } from '../memory/notes.js';
import type { ModelCall } from './call-reports.js';

/** Gives the name of who has to allow a call, such as a role, or nothing. */
export type Approver<Call = { toolCallId: string; toolName: string; input: unknown }> = (
  call: Call,
) => string | undefined | PromiseLike<string | undefined>;

type Decide = (asked: { toolCall: ModelCall }) => unknown;
type DecideForTool = (input: unknown, options: { toolCallId: string }) => unknown;

/** Decides which calls of a step have to wait, and for whom. The AI SDK then holds them back. */
export class Approvals {
  /** The AI SDK asks about a call more than once, and has to get the same answer. */
  private readonly approvers = new Map<string, Promise<string | undefined>>();
  /** What an earlier attempt has asked, which stands whatever the app's functions say now. */
  private asked: readonly ApprovalRequest[] = [];
  /** The calls that the app has approved in the user's place. */
  private readonly approved = new Set<string>();

  constructor(private readonly approver: Approver | undefined) {}

  startStep(asked: readonly ApprovalRequest[] = []): void {
    this.approvers.clear();
    this.approved.clear();
    this.asked = asked;
  }

  isApproved(toolCallId: string): boolean {
    return this.approved.has(toolCallId);
  }

  async approverOf({ toolCallId, toolName, input }: ModelCall): Promise<string | undefined> {
    const before = this.asked.find((it) => it.toolCallId === toolCallId)?.approver;
    if (before !== undefined || !this.approver) return before;
    const key = JSON.stringify([toolCallId, toolName, input]);
    if (!this.approvers.has(key))
      this.approvers.set(key, Promise.resolve(this.approver({ toolCallId, toolName, input })));
    return (await this.approvers.get(key)) ?? undefined;
  }

  /** What takes the place of a tool's `needsApproval`. */
  needsApproval(toolName: string, tool: Tool): Tool['needsApproval'] {
    return async (input: unknown, options) => {
      if (await this.mustWait({ toolCallId: options.toolCallId, toolName, input })) return true;
      return typeof tool.needsApproval === 'function'
        ? tool.needsApproval(input, options)
        : Boolean(tool.needsApproval);
    };
  }

  /** What takes the place of the AI SDK 7's option `toolApproval`, which overrides `needsApproval`. */
  toolApproval(given: unknown): Decide | Record<string, DecideForTool> | undefined {
    if (!given) return undefined;
    if (typeof given === 'function')
      return async (asked) => this.status(asked.toolCall, await (given as Decide)(asked));
    const entries = Object.entries<unknown>(given as Record<string, unknown>)
      .filter(([, status]) => status != null)
      .map(([toolName, status]): [string, DecideForTool] => [
        toolName,
        async (input, options) =>
          this.status(
            { toolCallId: options.toolCallId, toolName, input },
            typeof status === 'function' ? await (status as DecideForTool)(input, options) : status,
          ),
      ]);
    return Object.fromEntries(entries);
  }

  private async status(call: ModelCall, given: unknown): Promise<unknown> {
    const type = (Object(given) as { type?: unknown }).type ?? given;
    if (type === 'denied' || call.providerExecuted) return given;
    if (await this.mustWait(call)) return 'user-approval';
    if (type === 'approved') this.approved.add(call.toolCallId);
    return given;
  }

  private async mustWait(call: ModelCall): Promise<boolean> {
    if (this.asked.some(({ toolCallId }) => toolCallId === call.toolCallId)) return true;
    return (await this.approverOf(call)) !== undefined;
  }
}
