import type {
  FinishReason,
  JSONValue,
  LanguageModelUsage,
  ProviderMetadata,
  TextStreamPart,
  ToolApprovalResponse,
  ToolResultPart,
  ToolSet,
  TypedToolCall,
} from 'ai';
import type { PromptContext } from 'nestjs-acp';
import { deferred, type Deferred, untilAborted } from '#portable';
import { blockOfFile, linkTo } from '../content/blocks.js';
import { reasonOf } from '../content/text.js';
import type { ToolOutput } from '../content/tool-output.js';
import type { SaidPart } from '../memory/notes.js';
import type { StepNotes } from '../memory/step-notes.js';
import { CallReports } from '../tools/call-reports.js';
import { SELF_REPORTING } from '../tools/self-reporting.js';

type Part = TextStreamPart<ToolSet>;
type Call = TypedToolCall<ToolSet>;
type Ending = Extract<Part, { type: 'tool-result' | 'tool-error' }>;

/** The parts that only the AI SDK 7 has. */
type LaterPart = { providerMetadata?: ProviderMetadata } & (
  | { type: 'tool-approval-response'; approvalId: string; approved: boolean; reason?: string }
  | { type: 'reasoning-file'; file: { base64: string; mediaType: string } }
  | { type: 'custom'; kind: string }
);

/** Tells the client of each part of the model's stream, in order, and notes it for the model. */
export class PartReporter {
  /** One for each step that has finished. */
  readonly usages: LanguageModelUsage[] = [];
  finishReason: FinishReason = 'other';
  private readonly reports: CallReports;
  private readonly approvals = new Map<string, Call>();
  /** The approved calls whose results are still to come. */
  private readonly approved = new Set<string>();
  private progressed: Deferred | undefined;

  constructor(
    private readonly turn: PromptContext,
    private readonly tools: ToolSet,
    private readonly notes: StepNotes,
    private readonly major: number,
  ) {
    this.reports = CallReports.of(turn);
  }

  async report(part: Part): Promise<void> {
    await this.handle(part);
    this.progressed?.resolve();
    this.progressed = undefined;
  }

  /** The AI SDK runs ahead of a slow client. A follow-up must not overtake what came before it. */
  async caughtUp(steps: number, signal: AbortSignal): Promise<void> {
    while (this.usages.length < steps || this.approved.size > 0) {
      await untilAborted((this.progressed ??= deferred()).promise, signal);
    }
  }

  /** Puts the approvals that the last step asked for to the user, one by one. */
  async answerApprovals(): Promise<ToolApprovalResponse[]> {
    const responses: ToolApprovalResponse[] = [];
    for (const [approvalId, call] of this.approvals) {
      const { toolCallId, providerExecuted } = call;
      const reason = await this.reports.refusalOf(toolCallId);
      const approved = reason === undefined;
      if (!approved) this.noteDenial(call, reason);
      else if (!providerExecuted && this.tools[call.toolName]?.execute)
        this.approved.add(toolCallId);
      responses.push({
        type: 'tool-approval-response',
        approvalId,
        approved,
        reason,
        providerExecuted,
      });
    }
    this.approvals.clear();
    return responses;
  }

  private async handle(part: Part | LaterPart): Promise<void> {
    const { turn, notes } = this;
    switch (part.type) {
      case 'start-step':
        return notes.startStep();
      case 'text-start':
      case 'text-end':
        return notes.addText('text', part);
      case 'reasoning-start':
      case 'reasoning-end':
        return notes.addText('reasoning', part);
      case 'text-delta':
        notes.addText('text', part);
        return part.text ? turn.sendMessage(part.text) : undefined;
      case 'reasoning-delta':
        notes.addText('reasoning', part);
        return part.text ? turn.sendThought(part.text) : undefined;
      case 'file':
      case 'reasoning-file': {
        const { base64, mediaType } = part.file;
        notes.add({ type: part.type, data: base64, mediaType, ...optionsOf(part) } as SaidPart);
        const block = blockOfFile({ base64, mediaType });
        return part.type === 'file' ? turn.sendMessage(block) : turn.sendThought(block);
      }
      case 'custom':
        return notes.add({ type: 'custom', kind: part.kind, ...optionsOf(part) } as never);
      case 'source':
        return part.sourceType === 'url' ? turn.sendMessage(linkTo(part)) : undefined;
      case 'tool-call':
        return this.announce(part);
      case 'tool-result':
      case 'tool-error':
        return this.end(part);
      case 'tool-approval-request':
        return void this.approvals.set(part.approvalId, part.toolCall);
      case 'tool-approval-response': {
        // The app's `toolApproval` has answered in the user's place.
        const call = this.approvals.get(part.approvalId);
        this.approvals.delete(part.approvalId);
        if (!call || part.approved) return;
        const reported = this.reports.fail(call.toolCallId, part.reason ?? 'This is not allowed.');
        this.noteDenial(call, part.reason);
        return reported;
      }
      case 'tool-output-denied':
        this.approved.delete(part.toolCallId);
        return this.reports.fail(part.toolCallId, 'This is not allowed.');
      case 'finish-step':
        this.finishReason = part.finishReason;
        this.usages.push(part.usage);
        return notes.write();
      default:
    }
  }

  private async announce(call: Call): Promise<void> {
    const { toolCallId, toolName, providerExecuted, invalid } = call;
    const input: unknown = invalid && typeof call.input !== 'object' ? {} : call.input;
    const describe = invalid ? undefined : SELF_REPORTING.get(this.tools[toolName]?.execute ?? {});
    await this.reports.announce({ ...call, ...describe?.(input as never) });
    const said = { toolCallId, toolName, input, providerExecuted, ...optionsOf(call) };
    this.notes.add({ type: 'tool-call', ...said });
    this.notes.write();
  }

  private async end(part: Ending): Promise<void> {
    const { toolCallId, toolName } = part;
    if (part.type === 'tool-error') await this.reports.fail(toolCallId, reasonOf(part.error));
    else if (part.preliminary) return this.reports.progress(toolCallId, part.output);
    else await this.reports.complete(toolCallId, part.output);
    const output = await this.outputOf(part);
    const result: ToolResultPart = {
      type: 'tool-result',
      toolCallId,
      toolName,
      output,
      ...optionsOf(part),
    };
    if (part.providerExecuted) this.notes.add(result);
    else this.notes.write(result);
    this.approved.delete(toolCallId);
  }

  /** What the AI SDK gives the model for a result. */
  private async outputOf(part: Ending): Promise<ToolOutput> {
    if (part.type === 'tool-error') {
      const { error, providerExecuted } = part;
      if (providerExecuted) return { type: 'error-json', value: (error ?? null) as JSONValue };
      const isNamed = this.major >= 7 && error instanceof Error;
      return { type: 'error-text', value: isNamed ? error.toString() : reasonOf(error) };
    }
    const { toolCallId, input, output } = part as Record<'input' | 'output', unknown> & Ending;
    const tool = this.tools[part.toolName];
    if (tool?.toModelOutput) return tool.toModelOutput({ toolCallId, input, output } as never);
    if (typeof output === 'string') return { type: 'text', value: output };
    return { type: 'json', value: JSON.parse(JSON.stringify(output) ?? 'null') as JSONValue };
  }

  private noteDenial({ toolCallId, toolName }: Call, reason: string | undefined): void {
    const output = { type: 'execution-denied' as const, reason };
    this.notes.write({ type: 'tool-result', toolCallId, toolName, output });
  }
}

function optionsOf(part: object): { providerOptions?: ProviderMetadata } {
  const { providerMetadata } = part as { providerMetadata?: ProviderMetadata };
  return providerMetadata ? { providerOptions: providerMetadata } : {};
}
