import type { Acp, PromptContext, ToolCall, ToolDetails } from 'nestjs-acp';
import { deferred, type Deferred, REFUSED, untilAborted, within } from '#portable';
import { NOT_ALLOWED, startOf } from '../content/text.js';
import { uniqueCallId } from './call-ids.js';

/** How many characters of a result a client is shown as text. */
const LONGEST_SHOWN = 30_000;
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

interface Report {
  modelId: string;
  details: ToolDetails & { toolCallId: string };
  /** Its tool has started, and reports the call's end itself. */
  isTaken: boolean;
  isAnnounced: boolean;
  /** Another call had its id while it was open. */
  sharesId?: boolean;
  providerExecuted?: boolean;
}

const REPORTS = new WeakMap<PromptContext, CallReports>();

/**
 * One turn's tool calls, as the client sees them. The stream announces a call at its place in the
 * model's text. The tool, which the AI SDK may have started earlier, reports on it only after that.
 */
export class CallReports {
  /** Whether `relayTurn` is reading a stream. */
  isRelayed = false;
  private open: Report[] = [];
  private changed: Deferred = deferred();

  private constructor(private readonly turn: PromptContext) {}

  static of(turn: PromptContext): CallReports {
    if (!REPORTS.has(turn)) REPORTS.set(turn, new CallReports(turn));
    return REPORTS.get(turn)!;
  }

  async announce(call: ModelCall): Promise<void> {
    const {
      toolCallId: modelId,
      toolName: name,
      input: rawInput,
      title,
      kind,
      providerExecuted,
    } = call;
    const started = this.open.find((it) => it.modelId === modelId && !it.isAnnounced);
    if (started) return void (started.isAnnounced = true);
    const toolCallId = await uniqueCallId(this.turn, modelId);
    const details = { toolCallId, title: title || name, kind, rawInput };
    const status = providerExecuted ? 'in_progress' : 'pending';
    await this.turn.sendUpdate({ sessionUpdate: 'tool_call', ...details, name, status });
    this.open.push({ modelId, details, isTaken: false, isAnnounced: true, providerExecuted });
    const sharing = this.open.filter((it) => it.modelId === modelId);
    if (sharing.length > 1) for (const report of sharing) report.sharesId = true;
    this.changed.resolve();
    this.changed = deferred();
  }

  /** Resolves once the client knows of the call. */
  async announced(modelId: string, signal: AbortSignal | undefined): Promise<void> {
    while (!this.waiting(modelId)) await untilAborted(this.changed.promise, signal);
  }

  /** Reports `work` as the call with this id, or as a call of its own if the stream has none. */
  async run<T>(
    modelId: string,
    details: Partial<Omit<ToolDetails, 'toolCallId'>>,
    work: (call: ToolCall) => Promise<T>,
  ): Promise<T> {
    if (this.isRelayed) await within(RELAY_MS, this.announced(modelId, this.turn.signal));
    const report = this.waiting(modelId) ?? (await this.unannounced(modelId));
    report.isTaken = true;
    const { toolCallId, title } = report.details;
    return this.turn.tool({ toolCallId, title, ...details }, work);
  }

  /** Asks the user about a call. A refusal ends it, and gives the reason for the model. */
  async refusalOf(modelId: string): Promise<string | undefined> {
    const report = this.waiting(modelId);
    // The AI SDK runs the last call that has an approved id, which may not be the one that was shown.
    if (report?.sharesId) {
      await this.fail(modelId, SHARED_ID);
      return SHARED_ID;
    }
    const isAllowed = await this.turn.askPermission(report?.details ?? 'Run a tool');
    this.turn.signal.throwIfAborted();
    if (isAllowed) return undefined;
    const refusal = { ...shown(NOT_ALLOWED), _meta: { [REFUSED]: true } };
    await this.send(this.close(modelId), { status: 'failed', ...refusal });
    return NOT_ALLOWED;
  }

  async progress(modelId: string, output: unknown): Promise<void> {
    await this.send(this.waiting(modelId), { status: 'in_progress', ...shown(output) });
  }

  async complete(modelId: string, output: unknown): Promise<void> {
    const report = this.close(modelId);
    const result = report?.providerExecuted ? withoutEncrypted(output) : output;
    await this.send(report, { status: 'completed', ...shown(result) });
  }

  async fail(modelId: string, reason: string): Promise<void> {
    await this.send(this.close(modelId), { status: 'failed', ...shown(reason) });
  }

  /** Ends the calls that will get no result. */
  async failOpen(reason: string): Promise<void> {
    await Promise.all(this.open.slice().map(({ modelId }) => this.fail(modelId, reason)));
  }

  private waiting(modelId: string): Report | undefined {
    return this.open.find((it) => it.modelId === modelId && !it.isTaken);
  }

  private async unannounced(modelId: string): Promise<Report> {
    const details = { toolCallId: await uniqueCallId(this.turn, modelId), title: '' };
    const report = { modelId, details, isTaken: true, isAnnounced: false };
    this.open.push(report);
    return report;
  }

  private close(modelId: string): Report | undefined {
    const closed = this.open.filter((it) => it.modelId === modelId);
    const [first] = closed;
    this.open = this.open.filter((it) => it !== first && (it.isAnnounced || !closed.includes(it)));
    return first;
  }

  private async send(
    report: Report | undefined,
    fields: Omit<Acp.ToolCallUpdate, 'toolCallId'>,
  ): Promise<void> {
    if (!report || report.isTaken) return;
    const { toolCallId } = report.details;
    await this.turn.sendUpdate({ sessionUpdate: 'tool_call_update', toolCallId, ...fields });
  }
}

/** A provider's own tools, such as a web search, put fields into a result that only it can read. */
function withoutEncrypted(output: unknown): unknown {
  const json = JSON.stringify(output, (key, value: unknown) =>
    key.startsWith('encrypted') ? undefined : value,
  );
  return json && JSON.parse(json);
}

/** A result as text for people, and as it is for programs. */
export function shown(output: unknown): { content?: Acp.ToolCallContent[]; rawOutput?: unknown } {
  if (output === undefined) return {};
  const isText = typeof output === 'string';
  const text = startOf(isText ? output : (JSON.stringify(output) ?? ''), LONGEST_SHOWN);
  const content = [{ type: 'content' as const, content: { type: 'text' as const, text } }];
  return isText ? { content } : { content, rawOutput: output };
}
