import type { FinishReason, UIMessageChunk } from 'ai';
import {
  type AcpTurn,
  type ContentBlock,
  type StopReason,
  Transcript,
  type TranscriptToolCall,
  type TranscriptUpdate,
} from 'nestjs-acp';
import { publicError } from '#internal';
import { ENDING_TEXT } from '#portable';
import { noop } from '#portable';
import { attachmentOf, textOfBlock } from '../content/blocks.js';

const FINISH_REASONS: Partial<Record<StopReason, FinishReason>> = {
  end_turn: 'stop',
  max_tokens: 'length',
  max_turn_requests: 'tool-calls',
  refusal: 'content-filter',
};

/** The agent runs its own tools, so a page must neither know their types nor answer their calls. */
const AGENTS_OWN = { dynamic: true, providerExecuted: true };

/**
 * A client's or `AcpSessions`' turn as an AI SDK UI message stream, for `useChat`. A plan is the data
 * part `data-plan`. Cancelling the stream leaves the turn running.
 */
export function toUIMessageStream(
  turn: AcpTurn,
  options: {
    /** The text that the page gets for a failure. Default: the agent's message, or else a fixed one. */
    onError?: (error: unknown) => string;
  } = {},
): ReadableStream<UIMessageChunk> {
  const { onError = (error) => publicError(error)?.message ?? 'An error occurred.' } = options;
  // At once, so that no update is missed.
  const updates = turn[Symbol.asyncIterator]();
  const writer = new ChunkWriter();
  return new ReadableStream<UIMessageChunk>({
    start: (controller) => controller.enqueue({ type: 'start' }),
    async pull(controller) {
      let chunks: UIMessageChunk[] = [];
      let isOver = false;
      try {
        while (chunks.length === 0) {
          const next = await updates.next();
          isOver = next.done === true;
          chunks = next.done ? writer.finish((await turn).stopReason) : writer.write(next.value);
        }
      } catch (error) {
        isOver = true;
        chunks = [...writer.closeAll(), { type: 'error', errorText: onError(error) }];
      }
      for (const chunk of chunks) controller.enqueue(chunk);
      if (isOver) controller.close();
    },
    cancel: () => void updates.return?.().catch(noop),
  });
}

/** Turns updates into chunks. */
class ChunkWriter {
  private readonly transcript = new Transcript();
  /** The input that the page has of each unfinished call. */
  private readonly openCalls = new Map<string, Pick<TranscriptToolCall, 'title' | 'rawInput'>>();
  private readonly toolNames = new Map<string, string>();
  private text: { kind: 'text' | 'reasoning'; id: string; messageId: unknown } | undefined;
  private count = 0;

  write(given: TranscriptUpdate): UIMessageChunk[] {
    const update = given as { sessionUpdate: string; content: ContentBlock; messageId?: unknown };
    if (update.sessionUpdate === 'agent_message_chunk') return this.block('text', update);
    if (update.sessionUpdate === 'agent_thought_chunk') return this.block('reasoning', update);
    const entry = this.transcript.apply(given);
    if (entry?.type === 'tool_call') return this.toolCall(entry);
    if (entry?.type !== 'plan') return [];
    return [{ type: 'data-plan', id: entry.planId ?? 'plan', data: entry.entries }];
  }

  finish(stopReason: StopReason): UIMessageChunk[] {
    const finishReason = FINISH_REASONS[stopReason] ?? 'other';
    const last =
      stopReason === 'cancelled'
        ? { type: 'abort' as const }
        : { type: 'finish' as const, finishReason };
    return [...this.closeAll(), last];
  }

  closeAll(): UIMessageChunk[] {
    const calls = [...this.openCalls.keys()].map((toolCallId): UIMessageChunk => ({
      type: 'tool-output-error',
      toolCallId,
      errorText:
        ENDING_TEXT[
          this.transcript.toolCall(toolCallId)?.status === 'pending' ? 'notRun' : 'unknown'
        ],
      ...AGENTS_OWN,
    }));
    return [...this.endText(), ...calls];
  }

  private block(
    kind: 'text' | 'reasoning',
    { content, messageId }: { content: ContentBlock; messageId?: unknown },
  ): UIMessageChunk[] {
    const { base64, mediaType } = attachmentOf(content) ?? {};
    if (mediaType) {
      return [
        ...this.endText(),
        { type: 'file', mediaType, url: `data:${mediaType};base64,${base64}` },
      ];
    }
    if (content.type === 'resource_link') {
      const source = {
        sourceId: `${++this.count}`,
        url: content.uri,
        title: content.title ?? content.name,
      };
      return [...this.endText(), { type: 'source-url', ...source }];
    }
    const chunks: UIMessageChunk[] = [];
    if (this.text?.kind !== kind || this.text.messageId !== messageId) {
      chunks.push(...this.endText());
      this.text = { kind, id: `${++this.count}`, messageId };
      chunks.push({ type: `${kind}-start`, id: this.text.id });
    }
    return [...chunks, { type: `${kind}-delta`, id: this.text.id, delta: textOfBlock(content) }];
  }

  private endText(): UIMessageChunk[] {
    const { text } = this;
    this.text = undefined;
    return text ? [{ type: `${text.kind}-end`, id: text.id }] : [];
  }

  private toolCall(call: TranscriptToolCall): UIMessageChunk[] {
    const { toolCallId, title, rawInput, status } = call;
    const chunks = this.toolNames.has(toolCallId) ? [] : this.endText();
    const toolName = this.toolNames.get(toolCallId) ?? call.name ?? call.kind ?? 'tool';
    this.toolNames.set(toolCallId, toolName);
    const known = this.openCalls.get(toolCallId);
    const fields = { toolCallId, ...AGENTS_OWN };
    if (!known || known.title !== title || known.rawInput !== rawInput) {
      chunks.push({
        type: 'tool-input-available',
        ...fields,
        toolName,
        title,
        input: rawInput ?? {},
      });
      this.openCalls.set(toolCallId, { title, rawInput });
    }
    if (status !== 'completed' && status !== 'failed') return chunks;
    this.openCalls.delete(toolCallId);
    const { content = [], rawOutput } = call;
    const texts = content.flatMap((item) =>
      item.type === 'content' && item.content.type === 'text' ? item.content.text : [],
    );
    if (status === 'failed') {
      return [
        ...chunks,
        { type: 'tool-output-error', ...fields, errorText: texts.at(-1) ?? 'It failed.' },
      ];
    }
    const output = rawOutput ?? (texts.length === content.length ? texts.join('\n') : content);
    return [...chunks, { type: 'tool-output-available', ...fields, output }];
  }
}
