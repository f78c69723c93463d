import type { FinishReason, ToolApprovalResponse, UIMessageChunk } from 'ai';
import { type PromptContext, type PromptResponse, RequestError } from 'nestjs-acp';
import { turnInternals } from '#internal';
import { ErrorCode } from '#portable';
import { blockOfFile, linkTo } from '../content/blocks.js';
import { STOP_REASONS } from '../content/outcome.js';
import { readStream } from '../content/read-stream.js';
import { CallReports } from '../tools/call-reports.js';

/** What the AI SDK's `toUIMessageStream()` gives. */
export type UIMessageSource = ReadableStream<UIMessageChunk> | AsyncIterable<UIMessageChunk>;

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
): Promise<PromptResponse> {
  const reports = CallReports.of(turn);
  reports.isRelayed = true;
  try {
    for (let answers: ToolApprovalResponse[] = []; ;) {
      const relay = new ChunkRelay(turn, reports);
      const source = checked(typeof stream === 'function' ? await stream(answers) : stream);
      await readStream(source, turn.signal, (chunk) => relay.report(chunk));
      if (relay.approvals.size === 0) return { stopReason: relay.stopReason };
      if (typeof stream !== 'function') {
        turnInternals(turn).log.warn(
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
    reports.isRelayed = false;
    await reports.failOpen('It was not run.');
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
  ) {}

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
      const reason = await this.reports.refusalOf(toolCallId);
      const approved = reason === undefined;
      answers.push({ type: 'tool-approval-response', approvalId, approved, reason });
    }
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
        return reports.fail(chunk.toolCallId, chunk.errorText);
      case 'tool-output-available':
        if (chunk.preliminary) return reports.progress(chunk.toolCallId, chunk.output);
        return reports.complete(chunk.toolCallId, chunk.output);
      case 'tool-output-error':
        return reports.fail(chunk.toolCallId, chunk.errorText);
      case 'tool-output-denied':
        return reports.fail(chunk.toolCallId, 'This is not allowed.');
      case 'tool-approval-request':
        return void this.approvals.set(chunk.approvalId, chunk.toolCallId);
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
}
