// Reads a request of either binding as one JSON-RPC call, which the SDK's handler then dispatches.
import { unescape } from 'node:querystring';
import { z } from 'zod';
import {
  type AcpLimits,
  type EndpointExchange,
  EnvelopeScanner,
  nameLimit,
  readBytes,
  Refusal,
} from '#internal';
import { describeIssues, ErrorCode, isObject } from '#portable';
import type { JsonObject } from '../../json.js';
import type { ServerSdk } from '../tasks/sdk.js';
import { protocolError } from './errors.js';

export interface RpcCall {
  jsonrpc: '2.0';
  id: string | number | null;
  method: string;
  params: JsonObject;
}

/** REST's routes, each with the JSON-RPC method for each of its HTTP methods. */
const ROUTES: [RegExp, Partial<Record<string, string>>][] = [
  [/^\/message:send$/, { POST: 'SendMessage' }],
  [/^\/message:stream$/, { POST: 'SendStreamingMessage' }],
  [/^\/tasks$/, { GET: 'ListTasks' }],
  [/^\/tasks\/([^/]+):cancel$/, { POST: 'CancelTask' }],
  [/^\/tasks\/([^/]+):subscribe$/, { GET: 'SubscribeToTask', POST: 'SubscribeToTask' }],
  [/^\/tasks\/([^/]+)$/, { GET: 'GetTask' }],
  [
    /^\/tasks\/([^/]+)\/pushNotificationConfigs$/,
    { GET: 'ListTaskPushNotificationConfigs', POST: 'CreateTaskPushNotificationConfig' },
  ],
  [
    /^\/tasks\/([^/]+)\/pushNotificationConfigs\/[^/]+$/,
    { GET: 'GetTaskPushNotificationConfig', DELETE: 'DeleteTaskPushNotificationConfig' },
  ],
  [/^\/extendedAgentCard$/, { GET: 'GetExtendedAgentCard' }],
];

const MOST_PARTS = 1000;

const ENVELOPE = z.object({
  jsonrpc: z.literal('2.0'),
  id: z.union([z.string(), z.int(), z.null()]).default(null),
  method: z.string().min(1),
  params: z.unknown().optional(),
});

// The SDK would take any value as text, and skip what isn't base64.
const text = z.string().nullish();
const bytes = z
  .string()
  .refine((it) => !/[^\w+/=\s-]/.test(it), 'must be base64')
  .nullish();
const PART = z
  .looseObject({
    text,
    url: text,
    raw: bytes,
    file: z.looseObject({ bytes, uri: text, mimeType: text, name: text }).nullish(),
  })
  .refine(
    (part) =>
      (typeof part.kind === 'string' ? [part.kind] : ['text', 'raw', 'url', 'data']).filter(
        (key) => part[key] != null,
      ).length === 1,
    'must have either text, a file or data',
  );
const SEND = z.looseObject({
  message: z.looseObject({
    messageId: text,
    contextId: text,
    taskId: text,
    parts: z
      .custom(
        (it) => Array.isArray(it) && it.length > 0 && it.length <= MOST_PARTS,
        `must be a list of 1 to ${MOST_PARTS} parts`,
      )
      .pipe(z.array(PART)),
  }),
});

export function isRestRoute(route: string): boolean {
  return ROUTES.some(([pattern]) => pattern.test(route));
}

export function isMethod(sdk: ServerSdk, name: string): boolean {
  return sdk.isV1JsonRpcMethod(name) || sdk.isLegacyJsonRpcMethod(name);
}

/** Throws a 405 unless the route has the request's method. */
export function checkMethod({ route, raw }: EndpointExchange): void {
  const methods = route ? Object.keys(ROUTES.find(([it]) => it.test(route))![1]) : ['POST'];
  if (methods.includes(raw.method!)) return;
  const hint = route ? '' : ' The agent card is at .well-known/agent-card.json below this path.';
  throw new Refusal(405, `Use ${methods.join(' or ')}.${hint}`, { allow: methods.join(', ') });
}

/** The version that a request asks for, without its patch number. None means 0.3. */
export function versionOf({ raw }: EndpointExchange): string {
  const given = String(raw.headers['a2a-version'] || queryOf(raw.url!)['A2A-Version'] || '').trim();
  return /^\d+\.\d+(?=\.|$)/.exec(given)?.[0] ?? (given || '0.3');
}

/** A POST's JSON, within the same limits as a message of ACP. */
export async function readJson(
  sdk: ServerSdk,
  exchange: EndpointExchange,
  limits: AcpLimits,
): Promise<unknown> {
  const { method, headers } = exchange.raw;
  if (method !== 'POST') return undefined;
  const body = await readBytes(exchange, limits).catch((error: unknown) => {
    if (!(error instanceof Refusal) || error.status !== 413) throw error;
    throw new Refusal(413, `The request is larger than ${nameLimit(limits, 'messageBytes')}.`);
  });
  const json = body.toString().trim();
  if (json === '' && exchange.route) return undefined;
  const { 'content-type': type = '', 'content-encoding': encoding = 'identity' } = headers;
  if (!/^application\/(?:a2a\+)?json\s*(?:;|$)/i.test(type) || encoding !== 'identity') {
    throw new sdk.ContentTypeNotSupportedError('The body must be application/json, uncompressed.');
  }
  if (new EnvelopeScanner().scan(body).maxDepth > limits.depth) {
    const message = `The request nests deeper than ${nameLimit(limits, 'depth')}.`;
    throw protocolError(sdk, ErrorCode.invalidRequest, message);
  }
  try {
    return JSON.parse(json);
  } catch (error) {
    throw protocolError(sdk, ErrorCode.parse, `The body is not JSON: ${(error as Error).message}`);
  }
}

export function callOf(sdk: ServerSdk, exchange: EndpointExchange, body: unknown): RpcCall {
  const { data, error } = ENVELOPE.safeParse(exchange.route ? restCall(exchange, body) : body);
  if (error) {
    const message = `The body is not a JSON-RPC request: ${describeIssues(error.issues)}.`;
    throw protocolError(sdk, ErrorCode.invalidRequest, message);
  }
  const params = data.params ?? {};
  if (!isObject(params)) throw new sdk.RequestMalformedError('params must be an object.');
  const isSend = /^(?:Send(?:Streaming)?Message|message\/(?:send|stream))$/.test(data.method);
  const issues = isSend && SEND.safeParse(params).error?.issues;
  if (issues) throw new sdk.RequestMalformedError(`${describeIssues(issues.slice(0, 3))}.`);
  return { ...data, params };
}

function restCall({ route, raw }: EndpointExchange, body: unknown): object {
  const [pattern, methods] = ROUTES.find(([it]) => it.test(route))!;
  const id = pattern.exec(route)![1];
  const { includeArtifacts, status, ...query } = queryOf(raw.url!);
  const params = {
    ...query,
    includeArtifacts: includeArtifacts === 'true',
    status: /^\d+$/.test(status ?? '') ? Number(status) : status,
    ...(isObject(body) && body),
    id: id && unescape(id),
  };
  return { jsonrpc: '2.0', method: methods[raw.method!], params };
}

/** A parameter with no value counts as not given. */
function queryOf(url: string): Partial<Record<string, string>> {
  const entries = [...new URLSearchParams(url.replace(/^[^?]*/, ''))];
  return Object.fromEntries(entries.filter(([name, value]) => name && value));
}
