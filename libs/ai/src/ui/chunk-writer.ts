import { isDeepStrictEqual } from 'node:util';
import type { DynamicToolUIPart, FinishReason, UIMessageChunk } from 'ai';
import type { StopReason } from 'nestjs-acp';
import type { Change, Part } from './answer.js';

const FINISH_REASONS: Partial<Record<StopReason, FinishReason>> = {
  end_turn: 'stop',
  max_tokens: 'length',
  max_turn_requests: 'tool-calls',
  refusal: 'content-filter',
};

/** Gives the chunks that bring a page's copy of a message up to date. */
export class ChunkWriter {
  /** The page's tool parts, each with the step that it is in. */
  private readonly calls = new Map<string, { part: DynamicToolUIPart; step: number }>();
  /** How many characters of text, or parts of a type, the page had at the start and are still to be left out. */
  private readonly ahead = new Map<string, number>();
  private text: { type: 'text' | 'reasoning'; id: string } | undefined;
  private step = 0;
  private isStepDue = false;

  /** @param parts What the page has of the message already. */
  constructor(parts: readonly Part[] = []) {
    for (const part of parts) {
      if (part.type === 'step-start') this.step++;
      if (part.type === 'dynamic-tool') this.calls.set(part.toolCallId, { part, step: this.step });
      const amount = 'text' in part && typeof part.text === 'string' ? part.text.length : 1;
      this.ahead.set(part.type, (this.ahead.get(part.type) ?? 0) + amount);
    }
  }

  /** The chunks for a message as it stands, without what the page has. Changes may follow. */
  catchUp(parts: readonly Part[]): UIMessageChunk[] {
    return parts.flatMap((part, index) => {
      const text = part.type === 'text' || part.type === 'reasoning' ? part.text : undefined;
      const [ahead, amount] = [this.ahead.get(part.type) ?? 0, text?.length ?? 1];
      this.ahead.set(part.type, Math.max(ahead - amount, 0));
      const isAdded = text !== undefined || part.type === 'file' || part.type === 'source-url';
      if (isAdded && ahead >= amount) return [];
      return this.write({ index, part, text: text?.slice(ahead) });
    });
  }

  write({ index, part, text = '' }: Change): UIMessageChunk[] {
    switch (part.type) {
      case 'text':
      case 'reasoning':
        return this.addText(part.type, String(index), text);
      case 'dynamic-tool':
        return this.setCall(part);
      case 'step-start':
        this.isStepDue = true;
        return [];
      case 'file':
      case 'source-url':
        return [...this.endText(), part as UIMessageChunk];
      default:
        return [part as UIMessageChunk];
    }
  }

  finish(stopReason: StopReason): UIMessageChunk[] {
    const finishReason = FINISH_REASONS[stopReason] ?? 'other';
    const last: UIMessageChunk =
      stopReason === 'cancelled' ? { type: 'abort' } : { type: 'finish', finishReason };
    return [...this.endText(), last];
  }

  endText(): UIMessageChunk[] {
    const { text } = this;
    this.text = undefined;
    return text ? [{ type: `${text.type}-end`, id: text.id }] : [];
  }

  private addText(type: 'text' | 'reasoning', id: string, delta: string): UIMessageChunk[] {
    const chunk = { type: `${type}-delta`, id, delta } as const;
    if (this.text?.id === id) return [chunk];
    const ended = this.endText();
    this.text = { type, id };
    return [...ended, { type: `${type}-start`, id }, chunk];
  }

  private setCall(part: DynamicToolUIPart): UIMessageChunk[] {
    const { toolCallId, toolName, title, input, state, approval } = part;
    const known = this.calls.get(toolCallId);
    const differs = (...names: (keyof DynamicToolUIPart)[]): boolean =>
      names.some((name) => !isDeepStrictEqual(known?.part[name], part[name]));
    const chunks = known ? [] : this.endText();
    if (this.isStepDue && !known) {
      chunks.push({ type: 'start-step' });
      this.step++;
    }
    this.isStepDue = false;
    const step = known?.step ?? this.step;
    this.calls.set(toolCallId, { part, step });
    const fields = { toolCallId, dynamic: true, providerExecuted: true };
    const isNewInput =
      differs('title', 'input') || (state === 'input-available' && differs('state'));
    // For a call of an earlier step, the page would add a second part.
    if (isNewInput && step === this.step)
      chunks.push({ type: 'tool-input-available', ...fields, toolName, title, input });
    const isNewApproval = approval?.id !== known?.part.approval?.id;
    if (!isNewInput && !isNewApproval && !differs('state', 'output', 'errorText')) return chunks;
    // No chunk of the AI SDK 6 tells an answer, so the page gets only the approvals that it must have.
    if (state === 'approval-requested' || (state === 'output-denied' && isNewApproval))
      chunks.push({ type: 'tool-approval-request', toolCallId, approvalId: approval.id });
    if (state === 'output-denied') chunks.push({ type: 'tool-output-denied', toolCallId });
    if (state === 'output-error')
      chunks.push({ type: 'tool-output-error', ...fields, errorText: part.errorText });
    if (state === 'output-available')
      chunks.push({ type: 'tool-output-available', ...fields, output: part.output });
    return chunks;
  }
}
