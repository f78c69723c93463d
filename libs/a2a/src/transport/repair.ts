// The SDK refuses a whole JSON-RPC answer for one odd part of it. This mends what has a clear meaning
// before the SDK reads it, and leaves out what has none.
import { createHash } from 'node:crypto';
import { isObject } from '#portable';
import { type JsonObject, objectsOf } from '../json.js';
import { isEventStream, rewriteEvents } from './rewrite.js';
import type { Sdk } from './sdk.js';

type Warn = (message: string) => void;

const SENDS = /^(?:SendMessage|SendStreamingMessage|SubscribeToTask|message\/|tasks\/resubscribe)/;
const TASK_CALLS = /^tasks\/(?:get|cancel)$/;
const ENVELOPES: Record<string, string> = {
  task: 'task',
  message: 'message',
  'status-update': 'statusUpdate',
  'artifact-update': 'artifactUpdate',
};

/** @param isLegacy Whether the calls are A2A 0.3's. The SDK reads 1.0's parts leniently by itself. */
export function repairingFetch(
  sdk: Sdk,
  get: typeof fetch,
  isLegacy: boolean,
  warn: Warn,
): typeof fetch {
  return async (input, init) => {
    const response = await get(input, init);
    const isStream = isEventStream(response);
    if (!response.ok || (isStream && !isLegacy)) return response;
    const { id, method } = JSON.parse(init!.body as string) as { id: number; method: string };
    const repair = (answer: unknown): unknown => {
      if (!isObject(answer)) return answer;
      // Each HTTP request has one answer, whatever id that has.
      if (answer.error) return { jsonrpc: '2.0', id, error: answer.error };
      let { result } = answer;
      if (isLegacy && (SENDS.test(method) || TASK_CALLS.test(method))) {
        result = repairLegacy(result, warn);
        if (isStream && !result) return undefined;
      } else if (SENDS.test(method)) result = enveloped(result);
      return { jsonrpc: '2.0', id, result };
    };
    if (isStream) return rewriteEvents(sdk, response, repair);
    const text = await response.text();
    if (!text.trimStart().startsWith('{')) return new Response(text || null, response);
    const answer = repair(JSON.parse(text)) as JsonObject;
    if (answer.error || new Headers(init!.headers).get('accept') !== 'text/event-stream') {
      return Response.json(answer);
    }
    // An agent that is done at once may answer a request for a stream in one piece.
    const headers = { 'content-type': 'text/event-stream' };
    return new Response(`data: ${JSON.stringify(answer)}\n\n`, { headers });
  };
}

/** What a result is, by its `kind` or else by its fields. */
function kindOf(result: JsonObject): string | undefined {
  if (typeof result.kind === 'string' && Object.hasOwn(ENVELOPES, result.kind)) return result.kind;
  if (result.parts) return 'message';
  if (result.artifact) return 'artifact-update';
  if (!isObject(result.status)) return undefined;
  return result.taskId ? 'status-update' : 'task';
}

/** 1.0 puts a send's task or message under a key, which some servers forget. */
function enveloped(result: unknown): unknown {
  const kind = isObject(result) && kindOf(result);
  return kind ? { [ENVELOPES[kind]!]: result } : result;
}

function repairLegacy(result: unknown, warn: Warn): JsonObject | undefined {
  if (!isObject(result)) return undefined;
  const kind = kindOf(result);
  if (!kind) {
    warn('The agent sent an event of an unknown kind, which is left out.');
    return undefined;
  }
  if (kind === 'message') return repairMessage(result, warn);
  const repairArtifact = (artifact: JsonObject): JsonObject => ({
    ...artifact,
    parts: repairParts(artifact.parts, warn),
  });
  const { state, message, ...status } = Object(result.status) as JsonObject;
  return {
    ...withoutNulls(result),
    kind,
    status: {
      ...withoutNulls(status),
      state: typeof state === 'string' ? legacyState(state) : undefined,
      message: message ? repairMessage(message, warn) : undefined,
    },
    artifact: isObject(result.artifact) ? repairArtifact(result.artifact) : undefined,
    artifacts: objectsOf(result.artifacts).map(repairArtifact),
    history: objectsOf(result.history).map((entry) => repairMessage(entry, warn)),
  };
}

function repairMessage(given: unknown, warn: Warn): JsonObject {
  const message = isObject(given) ? withoutNulls(given) : { parts: [{ text: given }] };
  return {
    ...message,
    kind: 'message',
    // The same for each poll, which would otherwise look like a new message.
    messageId:
      message.messageId || createHash('sha256').update(JSON.stringify(given)).digest('base64url'),
    role: /user$/i.test(String(message.role)) ? 'user' : 'agent',
    parts: repairParts(message.parts, warn),
  };
}

/** Before `kind` there was `type`, and many servers send neither. */
function repairParts(parts: unknown, warn: Warn): JsonObject[] {
  return objectsOf(parts).flatMap((given) => {
    const part = withoutNulls(given);
    const file = withoutNulls(Object(part.file) as JsonObject);
    if (typeof part.text === 'string') return { ...part, kind: 'text' };
    if (file.bytes !== undefined || file.uri) return { ...part, kind: 'file', file };
    if (part.data !== undefined) return { ...part, kind: 'data' };
    warn('The agent sent a part of an unknown kind, which is left out.');
    return [];
  });
}

function legacyState(state: string): string {
  const name = state.toLowerCase().replaceAll('_', '-');
  return name.replace('task-state-', '').replace('cancelled', 'canceled');
}

function withoutNulls(object: JsonObject): JsonObject {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== null));
}
