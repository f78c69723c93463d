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
  untilAborted,
} from '#portable';
import { NOT_ALLOWED } from '../content/text.js';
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

/** A call that the client knows of, and that has not ended. */
export class OpenCall {
  private readonly progress = new Progress((fields) => this.send(fields));
  private approval: 'none' | 'impossible' | 'given' = 'none';

  constructor(
    private readonly turn: PromptContext,
    readonly call: ModelCall,
    readonly details: ToolDetails & { toolCallId: string },
    private status: 'pending' | 'in_progress',
  ) {}

  get isApproved(): boolean {
    return this.approval === 'given';
  }

  /** How it ends if it gets no result. */
  get ending(): ToolEnding {
    return this.status === 'pending' ? 'notRun' : 'unknown';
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

  /** Asks the user. A refusal ends the call, and gives the reason for the model. */
  async refusal(): Promise<string | undefined> {
    if (this.approval === 'impossible') return this.fail(SHARED_ID, 'notRun').then(() => SHARED_ID);
    const isAllowed = await this.turn.askPermission(this.details);
    this.turn.signal.throwIfAborted();
    if (isAllowed) return void (this.approval = 'given');
    const _meta = { [ENDING]: 'notRun', [REFUSED]: true };
    await this.send({ status: 'failed', ...shown(NOT_ALLOWED), _meta });
    return NOT_ALLOWED;
  }

  show(output: unknown): Promise<void> {
    return this.progress.show(output);
  }

  complete(output: unknown): Promise<void> {
    const result = this.call.providerExecuted ? withoutEncrypted(output) : output;
    return this.send({ status: 'completed', ...shown(result) });
  }

  fail(reason: string, ending?: ToolEnding): Promise<void> {
    return this.send({ status: 'failed', ...shown(reason), _meta: ending && { [ENDING]: ending } });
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

  /** `onSent` runs before the call's tool can start. */
  async announce(call: ModelCall, onSent?: () => void): Promise<void> {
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
    onSent?.();
    this.open.push(new OpenCall(this.turn, call, details, status));
    const sharing = this.open.filter((it) => it.call.toolCallId === modelId);
    if (sharing.length > 1) for (const open of sharing) open.markShared();
    this.changed.resolve();
    this.changed = deferred();
    await sent;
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
      const toolCallId = open?.details.toolCallId ?? (await uniqueCallId(this.turn, modelId));
      return this.turn.tool({ toolCallId, title: open?.details.title ?? '', ...details }, work);
    };
  }

  /** Asks the user about a call. A refusal ends it, and has the reason for the model. */
  async answer(approvalId: string, modelId: string): Promise<ToolApprovalResponse> {
    const open = this.find(modelId);
    const reason = open ? await open.refusal() : ENDING_TEXT.notRun;
    if (reason) this.take(modelId);
    return { type: 'tool-approval-response', approvalId, approved: !reason, reason };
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
}

/** A provider's own tools, such as a web search, put fields into a result that only it can read. */
function withoutEncrypted(output: unknown): unknown {
  const json = JSON.stringify(output, (key, value: unknown) =>
    key.startsWith('encrypted') ? undefined : value,
  );
  return json && JSON.parse(json);
}
