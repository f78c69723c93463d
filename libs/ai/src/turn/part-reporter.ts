import type {
  JSONValue,
  ProviderMetadata,
  TextStreamPart,
  ToolApprovalResponse,
  ToolSet,
  TypedToolCall,
} from 'ai';
import type { PromptContext } from 'nestjs-acp';
import { deferred, type Deferred, untilAborted } from '#portable';
import { blockOfFile, linkTo } from '../content/blocks.js';
import type { SaidPart } from '../content/messages.js';
import { DENIED, reasonOf } from '../content/text.js';
import { errorOutput, type ToolOutput } from '../content/tool-output.js';
import type { StepNotes } from '../memory/step-notes.js';
import { CallReports, type ModelCall } from '../tools/call-reports.js';
import { invalidCallText } from '../tools/invalid-call.js';
import { SELF_REPORTING } from '../tools/self-reporting.js';
import { modelOutputOf } from '../tools/tool-runner.js';
import type { Toolbox } from '../tools/toolbox.js';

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
  private readonly reports: CallReports;
  private readonly approvals = new Map<string, Call>();
  /** The approved calls whose results are still to come. */
  private readonly approved = new Set<string>();
  private progressed: Deferred | undefined;

  constructor(
    private readonly turn: PromptContext,
    private readonly tools: Toolbox,
    private readonly notes: StepNotes,
  ) {
    this.reports = CallReports.of(turn);
  }

  /** After an approval, the AI SDK starts the next step before its stream has told how the calls ended. */
  async caughtUp(signal: AbortSignal): Promise<void> {
    while (this.approved.size > 0) {
      await untilAborted((this.progressed ??= deferred()).promise, signal);
    }
  }

  /** Puts the approvals that the last step asked for to the user, one by one. */
  async answerApprovals(): Promise<ToolApprovalResponse[]> {
    const responses: ToolApprovalResponse[] = [];
    for (const [approvalId, call] of this.approvals) {
      const { toolCallId, providerExecuted } = call;
      const response = { ...(await this.reports.answer(approvalId, toolCallId)), providerExecuted };
      const { approved, reason } = response;
      responses.push(response);
      if (providerExecuted) {
        this.notes.write(response);
        if (approved) await this.reports.find(toolCallId)?.setStatus('in_progress');
      } else if (!approved) this.noteResult(call, { type: 'execution-denied', reason });
      else if (this.tools.get(call.toolName)?.execute) this.approved.add(toolCallId);
    }
    this.approvals.clear();
    return responses;
  }

  /** Ends what the model's stream has left open. */
  close(): Promise<void> {
    this.notes.cut();
    return this.reports.endOpen({
      onEnded: (call, text) => this.noteResult(call, errorOutput(text)),
    });
  }

  report(part: Part | LaterPart): Promise<void> | void {
    const { turn, notes } = this;
    switch (part.type) {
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
        this.approvals.set(part.approvalId, part.toolCall);
        return this.reports.find(part.toolCall.toolCallId)?.setStatus('pending');
      case 'tool-approval-response': {
        // The app's `toolApproval` has answered in the user's place.
        const call = this.approvals.get(part.approvalId);
        this.approvals.delete(part.approvalId);
        return call && !part.approved ? this.deny(call.toolCallId, part.reason) : undefined;
      }
      case 'tool-output-denied':
        return this.deny(part.toolCallId);
      case 'finish-step':
        return notes.write();
      default:
    }
  }

  private async announce(call: Call): Promise<void> {
    const { toolCallId, toolName, providerExecuted, invalid } = call;
    const input: unknown = invalid && typeof call.input !== 'object' ? {} : call.input;
    const own = invalid ? undefined : SELF_REPORTING.get(this.tools.get(toolName)?.execute ?? {});
    await this.reports.announce({ ...call, ...own?.describe(input as never) }, () => {
      const said = { toolCallId, toolName, input, providerExecuted, ...optionsOf(call) };
      this.notes.add({ type: 'tool-call', ...said });
      this.notes.write();
    });
    // Here, since the part with its error may have only a text.
    if (invalid && !providerExecuted) await this.refuse(call, call.error);
  }

  private async refuse(call: ModelCall, error: unknown): Promise<void> {
    const open = this.reports.take(call.toolCallId);
    if (!open) return;
    const told = invalidCallText(this.turn, error);
    await open.fail(told, 'notRun');
    this.noteResult(call, errorOutput(told));
  }

  /** A tool that ran has reported its own end. This is for the provider's tools, and for invalid calls. */
  private async end(part: Ending): Promise<void> {
    const { toolCallId, toolName } = part;
    if (part.type === 'tool-result' && part.preliminary) {
      return this.reports.find(toolCallId)?.show(part.output);
    }
    if (part.providerExecuted) {
      const open = this.reports.take(toolCallId);
      await (part.type === 'tool-error'
        ? open?.fail(reasonOf(part.error))
        : open?.complete(part.output));
      const output: ToolOutput =
        part.type === 'tool-error'
          ? { type: 'error-json', value: (part.error ?? null) as JSONValue }
          : await modelOutputOf(this.tools.get(toolName), part, part.output);
      this.notes.add({ type: 'tool-result', toolCallId, toolName, output, ...optionsOf(part) });
    } else if (part.type === 'tool-error') await this.refuse(part, part.error);
    this.settle(toolCallId);
  }

  private async deny(toolCallId: string, reason = DENIED): Promise<void> {
    const open = this.reports.take(toolCallId);
    await open?.fail(reason, 'notRun');
    if (open) this.noteResult(open.call, { type: 'execution-denied', reason });
    this.settle(toolCallId);
  }

  private settle(toolCallId: string): void {
    this.approved.delete(toolCallId);
    this.progressed?.resolve();
    this.progressed = undefined;
  }

  private noteResult({ toolCallId, toolName }: ModelCall, output: ToolOutput): void {
    this.notes.write({ type: 'tool-result', toolCallId, toolName, output });
  }
}

function optionsOf(part: object): { providerOptions?: ProviderMetadata } {
  const { providerMetadata } = part as { providerMetadata?: ProviderMetadata };
  return providerMetadata ? { providerOptions: providerMetadata } : {};
}
