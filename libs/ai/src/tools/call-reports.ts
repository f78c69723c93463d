import { isDeepStrictEqual } from 'node:util';
import type { ToolApprovalResponse } from 'ai';
import type { Acp, PromptContext, ToolCall, ToolDetails } from 'nestjs-acp';
import {
  ENDING,
  ENDING_TEXT,
  type ToolEnding,
  deferred,
  type Deferred,
  REFUSED,
  refusalText,
  untilAborted,
} from '#portable';
import { uniqueCallId } from './call-ids.js';
import { Progress, shown } from './shown.js';

/** How long a tool waits for a relayed stream to reach its call, which may be in no stream at all. */
const RELAY_MS = 2000;
const SHARED_ID = 'It was not run, because another call has the same id. Make one call at a time.';

/** A call as the model made it. */
export interface ModelCall {
  toolCallId: string;
  toolName: string;
  input: unknown;
  title?: string;
  kind?: Acp.ToolKind;
  providerExecuted?: boolean;
}

/** Reports `work` as a tool call, as `turn.tool()` does. */
export type Perform = <T>(
  details: Partial<Omit<ToolDetails, 'toolCallId'>>,
  work: (call: ToolCall) => Promise<T>,
) => Promise<T>;

/** What an earlier attempt has left of a call. */
export interface CallPast {
  /** The id by which clients know it. */
  shownAs: string;
  hasBegun?: boolean;
  hasAsked?: boolean;
}

/** A call that the client knows of, and that has not ended. */
export class OpenCall {
  private readonly progress = new Progress((fields) => this.send(fields));
  private approval: 'none' | 'impossible' | 'given' = 'none';

  constructor(
    private readonly turn: PromptContext,
    readonly call: ModelCall,
    readonly details: ToolDetails & { toolCallId: string },
    private status: 'pending' | 'in_progress',
    readonly past?: CallPast,
  ) {}

  get isApproved(): boolean {
    return this.approval === 'given';
  }

  /** How it ends if it gets no result. */
  get ending(): ToolEnding {
    return this.status === 'pending' && !this.past?.hasBegun ? 'notRun' : 'unknown';
  }

  /** OpenAI tells of an approved call again when it runs it, under a new id. */
  isRunAs({ providerExecuted, toolName, input }: ModelCall): boolean {
    if (!providerExecuted || !this.isApproved) return false;
    return toolName === this.call.toolName && isDeepStrictEqual(input, this.call.input);
  }

  /** The AI SDK runs the last call that has an approved id, which may not be the one that was shown. */
  markShared(): void {
    this.approval = 'impossible';
  }

  async setStatus(status: 'pending' | 'in_progress'): Promise<void> {
    if (status === this.status) return;
    this.status = status;
    await this.send({ status });
  }

  /** Asks the user, or the approver. A refusal ends the call, and `onRefused` is then called at once. */
  async ask(approver: string | undefined, onRefused: (reason: string) => void): Promise<void> {
    const isShared = this.approval === 'impossible';
    const answer = isShared
      ? undefined
      : await this.turn.askApproval({ ...this.details, approver });
    this.turn.signal.throwIfAborted();
    if (answer?.approved) return void (this.approval = 'given');
    const reason = answer ? refusalText(answer.reason) : SHARED_ID;
    const _meta = { [ENDING]: 'notRun', ...(answer && { [REFUSED]: true }) };
    const sent = this.send({ status: 'failed', ...shown(reason), _meta });
    onRefused(reason);
    await sent;
  }

  show(output: unknown): Promise<void> {
    return this.progress.show(output);
  }

  complete(output: unknown): Promise<void> {
    const result = this.call.providerExecuted ? withoutEncrypted(output) : output;
    return this.send({ status: 'completed', ...shown(result) });
  }

  /** `before` stays in front of the reason. */
  fail(reason: string, given?: ToolEnding, before: Acp.ToolCallContent[] = []): Promise<void> {
    const ending = given && this.past?.hasBegun ? 'unknown' : given;
    const content = [...before, ...(shown(reason).content ?? [])];
    return this.send({ status: 'failed', content, _meta: ending && { [ENDING]: ending } });
  }

  private send(fields: Omit<Acp.ToolCallUpdate, 'toolCallId'>): Promise<void> {
    if (fields.status) this.progress.stop();
    const { toolCallId } = this.details;
    return this.turn.sendUpdate({ sessionUpdate: 'tool_call_update', toolCallId, ...fields });
  }
}

const REPORTS = new WeakMap<PromptContext, CallReports>();

/**
 * One turn's tool calls, as the client sees them. The stream announces a call at its place in the
 * model's text. The tool, which the AI SDK may have started earlier, takes the call over only after that.
 */
export class CallReports {
  /** The calls that no tool has taken. */
  private open: OpenCall[] = [];
  /** The ids of approved calls, by those under which their provider has then run them. */
  private readonly aliases = new Map<string, string>();
  private changed: Deferred = deferred();
  /** While a stream is relayed: the ids whose tools have reported before the stream did. */
  private early: Set<string> | undefined;

  private constructor(private readonly turn: PromptContext) {}

  static of(turn: PromptContext): CallReports {
    const reports = REPORTS.get(turn) ?? new CallReports(turn);
    REPORTS.set(turn, reports);
    return reports;
  }

  /** Until `endOpen()`, the tools are started by a stream that we only read. */
  startRelay(): void {
    this.early = new Set();
  }

  /** `onSent` runs before the call's tool can start. It gets the id for clients, if the call is new to them. */
  async announce(call: ModelCall, onSent?: (shownAs?: string) => void): Promise<void> {
    const { toolCallId: modelId, toolName: name, input: rawInput, title, kind } = call;
    if (this.early?.delete(modelId)) return;
    const approved = this.open.find((it) => it.isRunAs(call));
    if (approved) {
      this.aliases.set(modelId, approved.call.toolCallId);
      return onSent?.();
    }
    const toolCallId = await uniqueCallId(this.turn, modelId);
    const details = { toolCallId, title: title || name, kind, rawInput };
    // A tool that others start may be running already.
    const status = call.providerExecuted || this.early ? 'in_progress' : 'pending';
    const sent = this.turn.sendUpdate({ sessionUpdate: 'tool_call', ...details, name, status });
    onSent?.(toolCallId);
    this.add(new OpenCall(this.turn, call, details, status));
    await sent;
  }

  /** Takes over a call that an earlier attempt has announced. A second time, it replaces the first. */
  adopt(call: ModelCall, past: CallPast): void {
    const { toolName, input: rawInput, title, kind, providerExecuted } = call;
    const details = { toolCallId: past.shownAs, title: title || toolName, kind, rawInput };
    const status = providerExecuted || past.hasBegun ? 'in_progress' : 'pending';
    this.open = this.open.filter((it) => it.past !== past);
    this.add(new OpenCall(this.turn, call, details, status, past));
  }

  /** Ends a call that was cut, and keeps what it showed. */
  endUnknown(call: ModelCall, past: CallPast, content?: Acp.ToolCallContent[]): Promise<void> {
    const details = { toolCallId: past.shownAs, title: call.toolName };
    const cut = new OpenCall(this.turn, call, details, 'in_progress');
    return cut.fail(ENDING_TEXT.unknown, 'unknown', content);
  }

  find(modelId: string): OpenCall | undefined {
    const id = this.aliases.get(modelId) ?? modelId;
    return this.open.find(({ call }) => call.toolCallId === id);
  }

  /** Whoever takes a call has to end it. */
  take(modelId: string): OpenCall | undefined {
    const taken = this.find(modelId);
    this.open = this.open.filter((it) => it !== taken);
    return taken;
  }

  /** Takes a call once the client knows of it. */
  async takeAnnounced(modelId: string, signal: AbortSignal | undefined): Promise<OpenCall> {
    for (;;) {
      signal?.throwIfAborted();
      const taken = this.take(modelId);
      if (taken) return taken;
      await untilAborted(this.changed.promise, signal);
    }
  }

  /** For a tool that reports itself: under the call with this id, or a new one if the stream has none. */
  performer(modelId: string): Perform {
    return async (details, work) => {
      const open = this.early
        ? await this.takeAnnounced(modelId, AbortSignal.timeout(RELAY_MS)).catch(() => undefined)
        : undefined;
      if (!open) this.early?.add(modelId);
      // Outside a relay the call gets its step's key, which a later attempt has too.
      const toolCallId =
        open?.details.toolCallId ?? (this.early && (await uniqueCallId(this.turn, modelId)));
      return this.turn.tool({ toolCallId, title: open?.details.title ?? '', ...details }, work);
    };
  }

  /** Asks about a call. A refusal ends it, has the reason for the model, and goes to `onRefused` at once. */
  async answer(
    approvalId: string,
    modelId: string,
    approver?: string,
    onRefused?: (response: ToolApprovalResponse) => void,
  ): Promise<ToolApprovalResponse> {
    const response: ToolApprovalResponse = {
      type: 'tool-approval-response',
      approvalId,
      approved: true,
    };
    const refuse = (reason: string): void => {
      this.take(modelId);
      Object.assign(response, { approved: false, reason });
      onRefused?.(response);
    };
    const open = this.find(modelId);
    if (open) await open.ask(approver, refuse);
    else refuse(ENDING_TEXT.notRun);
    return response;
  }

  /** Ends the calls that will get no result. `onEnded` is called for each at once. */
  async endOpen({
    ending,
    onEnded,
  }: {
    ending?: ToolEnding;
    onEnded?: (call: ModelCall, text: string) => void;
  } = {}): Promise<void> {
    this.early = undefined;
    const ends = this.open.splice(0).map((open) => {
      const text = ENDING_TEXT[ending ?? open.ending];
      const sent = open.fail(text, ending ?? open.ending);
      onEnded?.(open.call, text);
      return sent;
    });
    await Promise.all(ends);
  }

  private add(call: OpenCall): void {
    this.open.push(call);
    const sharing = this.open.filter((it) => it.call.toolCallId === call.call.toolCallId);
    if (sharing.length > 1) for (const open of sharing) open.markShared();
    this.changed.resolve();
    this.changed = deferred();
  }
}

/** A provider's own tools, such as a web search, put fields into a result that only it can read. */
function withoutEncrypted(output: unknown): unknown {
  const json = JSON.stringify(output, (key, value: unknown) =>
    key.startsWith('encrypted') ? undefined : value,
  );
  return json && JSON.parse(json);
}
