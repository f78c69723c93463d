import type { FinishReason, ToolApprovalResponse, UIMessageChunk } from 'ai';
import { type PromptContext, type PromptResponse, RequestError } from 'nestjs-acp';
import { logOf } from '#internal';
import { ErrorCode } from '#portable';
import { blockOfFile, linkTo } from '../content/blocks.js';
import { STOP_REASONS } from '../content/outcome.js';
import { readStream } from '../content/read-stream.js';
import { DENIED } from '../content/text.js';
import { CallReports } from '../tools/call-reports.js';
import { INVALID_CALL } from '../tools/invalid-call.js';
import { MASKED } from '../tools/tool-runner.js';

/** What the AI SDK's `toUIMessageStream()` gives. */
export type UIMessageSource = ReadableStream<UIMessageChunk> | AsyncIterable<UIMessageChunk>;

export interface RelayTurnOptions {
  /**
   * What the user is told of a tool's error, given the stream's text for it. Default: "Internal error",
   * since the AI SDK 6 puts any error's message there, and that may hold a secret.
   */
  toolErrorText?: (errorText: string) => string | undefined;
}

/**
 * Reports an AI SDK UI message stream as the turn. Such a stream ends where a tool needs approval.
 * To go on from there, pass a function: it is called for the first stream with no answers, and for
 * each further one with the user's.
 */
export async function relayTurn(
  // oxlint-disable-next-line typescript/no-explicit-any -- A turn with any user and state will do.
  turn: PromptContext<any, any>,
  stream:
    | UIMessageSource
    | ((approvals: ToolApprovalResponse[]) => UIMessageSource | PromiseLike<UIMessageSource>),
  options: RelayTurnOptions = {},
): Promise<PromptResponse> {
  const reports = CallReports.of(turn);
  reports.startRelay();
  try {
    for (let answers: ToolApprovalResponse[] = []; ;) {
      const relay = new ChunkRelay(turn, reports, options);
      const source = checked(typeof stream === 'function' ? await stream(answers) : stream);
      await readStream(source, turn.signal, (chunk) => relay.report(chunk));
      if (relay.approvals.size === 0) {
        const { stopReason, isFinished } = relay;
        // A finished stream has the result of each tool that it started.
        if (isFinished) await reports.endOpen({ ending: 'notRun' });
        return { stopReason };
      }
      if (typeof stream !== 'function') {
        logOf(turn).warn(
          'A tool needs approval, and relayTurn() has no way to go on. Pass it a function that gives the stream, or use streamTurn().',
        );
        return { stopReason: 'end_turn' };
      }
      answers = await relay.answerApprovals();
    }
  } catch (error) {
    if (!turn.isCancelled) throw error;
    return { stopReason: 'cancelled' };
  } finally {
    await reports.endOpen();
  }
}

function checked(source: UIMessageSource): UIMessageSource {
  if (Symbol.asyncIterator in Object(source)) return source;
  throw new TypeError('relayTurn() takes a UI message stream, such as result.toUIMessageStream().');
}

/** Reports the chunks of one stream. Metadata and data parts are for a page, and are left out. */
class ChunkRelay {
  /** The id of each call that waits for the user, by its approval's. */
  readonly approvals = new Map<string, string>();
  private finishReason: FinishReason | 'aborted' | undefined;

  constructor(
    private readonly turn: PromptContext,
    private readonly reports: CallReports,
    private readonly options: RelayTurnOptions,
  ) {}

  get isFinished(): boolean {
    return this.finishReason !== undefined && this.finishReason !== 'aborted';
  }

  get stopReason(): PromptResponse['stopReason'] {
    const { finishReason = 'stop' } = this;
    if (finishReason === 'aborted') return 'cancelled';
    if (finishReason === 'error') throw new RequestError(ErrorCode.internal, 'The model failed.');
    // The model was waiting for its tools' results when the run stopped.
    return finishReason === 'tool-calls'
      ? 'max_turn_requests'
      : (STOP_REASONS[finishReason] ?? 'end_turn');
  }

  async answerApprovals(): Promise<ToolApprovalResponse[]> {
    const answers: ToolApprovalResponse[] = [];
    for (const [approvalId, toolCallId] of this.approvals) {
      answers.push(await this.reports.answer(approvalId, toolCallId));
    }
    // The next stream starts their tools.
    for (const id of this.approvals.values()) await this.reports.find(id)?.setStatus('in_progress');
    return answers;
  }

  async report(
    chunk: UIMessageChunk | { type: 'tool-approval-response'; approvalId: string },
  ): Promise<void> {
    const { turn, reports } = this;
    switch (chunk.type) {
      case 'text-delta':
      case 'reasoning-delta':
        if (typeof chunk.delta !== 'string') {
          throw new TypeError(
            "relayTurn() takes result.toUIMessageStream(), and not the model's own stream.",
          );
        }
        if (!chunk.delta) return;
        return chunk.type === 'text-delta'
          ? turn.sendMessage(chunk.delta)
          : turn.sendThought(chunk.delta);
      case 'file': {
        const [start] = /^data:[^,]*;base64,/.exec(chunk.url) ?? [];
        const base64 = start && chunk.url.slice(start.length);
        return turn.sendMessage(base64 ? blockOfFile({ ...chunk, base64 }) : linkTo(chunk));
      }
      case 'source-url':
        return turn.sendMessage(linkTo(chunk));
      case 'tool-input-available':
        return reports.announce(chunk);
      case 'tool-input-error':
        await reports.announce(chunk);
        return this.fail(chunk, 'notRun');
      case 'tool-output-available':
        if (chunk.preliminary) return reports.find(chunk.toolCallId)?.show(chunk.output);
        return reports.take(chunk.toolCallId)?.complete(chunk.output);
      case 'tool-output-error':
        return this.fail(chunk);
      case 'tool-output-denied':
        return reports.take(chunk.toolCallId)?.fail(DENIED, 'notRun');
      case 'tool-approval-request':
        this.approvals.set(chunk.approvalId, chunk.toolCallId);
        if ('isAutomatic' in chunk && chunk.isAutomatic) return;
        return reports.find(chunk.toolCallId)?.setStatus('pending');
      case 'tool-approval-response':
        return void this.approvals.delete(chunk.approvalId);
      case 'finish':
        return void (this.finishReason = chunk.finishReason);
      case 'abort':
        return void (this.finishReason = 'aborted');
      case 'error':
        // The stream's own `onError` has chosen this text for the user.
        throw new RequestError(ErrorCode.internal, chunk.errorText);
      default:
        if (typeof chunk.type !== 'string') checked({} as never);
    }
  }

  private async fail(
    { toolCallId, errorText }: { toolCallId: string; errorText: string },
    ending?: 'notRun',
  ): Promise<void> {
    const open = this.reports.take(toolCallId);
    if (!open) return;
    logOf(this.turn).warn(`The tool "${open.call.toolName}" failed. ${errorText}`);
    await open.fail(
      this.options.toolErrorText?.(errorText) || (ending ? INVALID_CALL : MASKED),
      ending,
    );
  }
}
