import type { Model, ModelPart } from '../provider/model.js';
import type { EarlierCall } from './earlier-work.js';

/**
 * Stands in for a model, and makes the calls again that an earlier attempt has left open. The AI SDK
 * then checks, holds back and runs them as it does any others, and no provider is called.
 */
export function replayOf(model: Model, calls: readonly EarlierCall[]): Model {
  const parts = calls.flatMap(({ part, input, request }): ModelPart[] => {
    const { toolCallId, toolName, providerExecuted } = part;
    const call = { type: 'tool-call', toolCallId, toolName, input } as const;
    if (!providerExecuted || !request) return [call];
    return [
      { ...call, providerExecuted, dynamic: true },
      { type: 'tool-approval-request', toolCallId, approvalId: request.approvalId },
    ];
  });
  const finish = {
    type: 'finish',
    finishReason: { unified: 'tool-calls' },
    usage: { inputTokens: {}, outputTokens: {} },
  } as ModelPart;
  const { provider, modelId, supportedUrls } = model;
  const doStream: Model['doStream'] = async () => ({
    stream: ReadableStream.from([...parts, finish]),
  });
  return { specificationVersion: 'v3', provider, modelId, supportedUrls, doStream } as Model;
}
