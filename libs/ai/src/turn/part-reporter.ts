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
import { DENIED, isJsonOf, reasonOf } from '../content/text.js';
import { errorOutput, type ToolOutput } from '../content/tool-output.js';
import type { StepNotes } from '../memory/step-notes.js';
import type { RawCalls } from '../provider/raw-calls.js';
import { EARLIER_TEXT, type MendedDelta } from '../resume/cut-answer.js';
import type { EarlierCall } from '../resume/earlier-work.js';
import type { Approvals } from '../tools/approvals.js';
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
  /** The calls that wait, by their approval's id. */
  private readonly waiting = new Map<string, Call>();
  /** The calls of an earlier attempt that the stream is about to make again. */
  private replayed: EarlierCall[] = [];
  /** The approved calls whose results are still to come. */
  private readonly approved = new Set<string>();
  private progressed: Deferred | undefined;

  constructor(
    private readonly turn: PromptContext,
    private readonly tools: Toolbox,
    private readonly notes: StepNotes,
    private readonly approvals: Approvals,
    private readonly rawCalls: RawCalls,
  ) {
    this.reports = CallReports.of(turn);
  }

  /** A step is about to be asked for. The client already knows of the calls that it will replay. */
  expect(replayed: readonly EarlierCall[] = []): void {
    this.replayed = [...replayed];
    this.approvals.startStep(replayed.flatMap(({ request }) => request ?? []));
  }

  /** After an approval, the AI SDK starts the next step before its stream has told how the calls ended. */
  async caughtUp(signal: AbortSignal): Promise<void> {
    while (this.approved.size > 0) {
      await untilAborted((this.progressed ??= deferred()).promise, signal);
    }
  }

  /** Puts the approvals that the last step asked for to the user or their approvers, one by one. */
  async answerApprovals(): Promise<ToolApprovalResponse[]> {
    const answers = new Map<Call, ToolApprovalResponse>();
    for (const [approvalId, call] of this.waiting) {
      const { toolCallId, providerExecuted } = call;
      const approver = await this.approvals.approverOf(call);
      const response = await this.reports.answer(approvalId, toolCallId, approver, (refusal) => {
        if (providerExecuted) this.notes.write({ ...refusal, providerExecuted });
        else this.noteResult(call, { type: 'execution-denied', reason: refusal.reason });
      });
      answers.set(call, { ...response, providerExecuted });
    }
    this.waiting.clear();
    // Only now, since a later attempt takes a provider's tool whose approval is noted to have begun.
    for (const [{ toolCallId, toolName, providerExecuted }, response] of answers) {
      if (!response.approved) continue;
      if (providerExecuted) {
        this.notes.write(response);
        await this.reports.find(toolCallId)?.setStatus('in_progress');
      } else if (this.tools.get(toolName)?.execute) this.approved.add(toolCallId);
    }
    return [...answers.values()];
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
    if ('id' in part && part.id === EARLIER_TEXT) return;
    switch (part.type) {
      case 'text-start':
      case 'text-end':
        return notes.addText('text', part);
      case 'reasoning-start':
      case 'reasoning-end':
        return notes.addText('reasoning', part);
      case 'text-delta':
      case 'reasoning-delta':
        return this.say(part);
      case 'file':
      case 'reasoning-file': {
        const { base64, mediaType } = part.file;
        notes.add({ type: part.type, data: base64, mediaType, ...optionsOf(part) } as SaidPart);
        const block = blockOfFile({ base64, mediaType });
        if (part.type !== 'file') return turn.sendThought(block);
        const sent = turn.sendMessage(block);
        notes.write();
        return sent;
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
        return this.hold(part);
      case 'tool-approval-response': {
        // The app's `toolApproval` has answered in the user's place.
        const call = this.waiting.get(part.approvalId);
        this.waiting.delete(part.approvalId);
        return call && !part.approved ? this.deny(call.toolCallId, part.reason) : undefined;
      }
      case 'tool-output-denied':
        return this.deny(part.toolCallId);
      case 'finish-step':
        return notes.endStep(part.finishReason);
      default:
    }
  }

  private say(part: MendedDelta): Promise<void> | void {
    const { text, unseen = text } = part;
    const isThought = part.type === 'reasoning-delta';
    this.notes.addText(isThought ? 'reasoning' : 'text', part);
    if (unseen) return isThought ? this.turn.sendThought(unseen) : this.turn.sendMessage(unseen);
  }

  private async announce(call: Call): Promise<void> {
    const { toolCallId, toolName, providerExecuted, invalid } = call;
    const input: unknown = invalid && typeof call.input !== 'object' ? {} : call.input;
    const own = invalid ? undefined : SELF_REPORTING.get(this.tools.get(toolName)?.execute ?? {});
    const described = { ...call, ...own?.describe(input as never) };
    const index = this.replayed.findIndex(({ part }) => part.toolCallId === toolCallId);
    const [earlier] = index === -1 ? [] : this.replayed.splice(index, 1);
    if (earlier) {
      this.reports.adopt(described, earlier);
      this.rawCalls.take(toolCallId);
    } else {
      await this.reports.announce(described, (shownAs) => {
        const said = { toolCallId, toolName, input, providerExecuted, ...optionsOf(call) };
        const raw = this.rawCalls.take(toolCallId);
        const facts = {
          shownAs: shownAs === toolCallId ? undefined : shownAs,
          // A schema may change its input, and must not get to do that twice.
          input: raw === undefined || isJsonOf(raw, input) ? undefined : raw,
        };
        this.notes.add({ type: 'tool-call', ...said });
        this.notes.write(undefined, shownAs === undefined ? undefined : facts);
      });
    }
    // Here, since the part with its error may have only a text.
    if (invalid && !providerExecuted) await this.refuse(call, call.error);
  }

  private async hold(part: Extract<Part, { type: 'tool-approval-request' }>): Promise<void> {
    const { approvalId, toolCall } = part;
    const { toolCallId } = toolCall;
    this.waiting.set(approvalId, toolCall);
    if ('isAutomatic' in part && part.isAutomatic) return;
    const approver = await this.approvals.approverOf(toolCall);
    this.notes.progress({ request: { approvalId, toolCallId, approver } });
    await this.reports.find(toolCallId)?.setStatus('pending');
  }

  private async refuse(call: ModelCall, error: unknown): Promise<void> {
    const open = this.reports.take(call.toolCallId);
    if (!open) return;
    const told = invalidCallText(this.turn, error);
    const sent = open.fail(told, 'notRun');
    this.noteResult(call, errorOutput(told));
    await sent;
  }

  /** A tool that ran has reported its own end. This is for the provider's tools, and for invalid calls. */
  private async end(part: Ending): Promise<void> {
    const { toolCallId, toolName } = part;
    if (part.type === 'tool-result' && part.preliminary) {
      return this.reports.find(toolCallId)?.show(part.output);
    }
    if (part.providerExecuted) {
      const output: ToolOutput =
        part.type === 'tool-error'
          ? { type: 'error-json', value: (part.error ?? null) as JSONValue }
          : await modelOutputOf(this.tools.get(toolName), part, part.output);
      const open = this.reports.take(toolCallId);
      const sent =
        part.type === 'tool-error' ? open?.fail(reasonOf(part.error)) : open?.complete(part.output);
      this.notes.add({ type: 'tool-result', toolCallId, toolName, output, ...optionsOf(part) });
      this.notes.write();
      await sent;
    } else if (part.type === 'tool-error') await this.refuse(part, part.error);
    this.settle(toolCallId);
  }

  private async deny(toolCallId: string, reason = DENIED): Promise<void> {
    const open = this.reports.take(toolCallId);
    const sent = open?.fail(reason, 'notRun');
    if (open) this.noteResult(open.call, { type: 'execution-denied', reason });
    await sent;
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
