import { randomUUID } from 'node:crypto';
import { inspect } from 'node:util';
import type { Message, Part, SendMessageRequest, TaskPushNotificationConfig } from './sdk-types.js';
import type { A2aPushConfig, A2aSendOptions } from './options.js';

export const ROLE_USER: Message['role'] = 1;

/** One piece of a message: text, a file's bytes, a file's URL, JSON data, or the SDK's `Part`. */
export type A2aPart =
  | string
  | (Partial<Omit<Part, 'content'>> &
      (
        | { text: string }
        | { raw: Uint8Array }
        | { url: string }
        | { data: unknown }
        | Pick<Part, 'content'>
      ));

/** Text, one part, several parts, or a whole message, of which only `parts` is required. */
export type A2aContent =
  A2aPart | readonly A2aPart[] | (Partial<Omit<Message, 'parts'>> & { parts: readonly A2aPart[] });

/** The request that sends `content`. Every field is set, because the gRPC encoder needs that. */
export function toSendRequest(content: A2aContent, options: A2aSendOptions): SendMessageRequest {
  const push = options.pushNotificationConfig;
  return {
    tenant: '',
    message: toMessage(content, options),
    metadata: asJson(options.metadata),
    configuration: {
      acceptedOutputModes: [...(options.acceptedOutputModes ?? [])],
      historyLength: options.historyLength,
      taskPushNotificationConfig: push && toPushConfig('', push),
      returnImmediately: false,
    },
  };
}

export function toPushConfig(taskId: string, config: A2aPushConfig): TaskPushNotificationConfig {
  const { url, id = '', token = '', authentication: auth } = config;
  if (!URL.canParse(url)) {
    throw new TypeError(`A push notification config needs a \`url\`, not ${inspect(url)}.`);
  }
  const authentication = auth && { scheme: auth.scheme, credentials: auth.credentials ?? '' };
  return { tenant: '', taskId, id, url, token, authentication };
}

export function hasSecret(config: A2aPushConfig | undefined): boolean {
  return Boolean(config?.token || config?.authentication?.credentials);
}

/** The text parts, joined. */
export function textOf(parts: readonly Part[] | undefined, separator: string): string {
  return (parts ?? [])
    .flatMap(({ content }) => (content?.$case === 'text' ? [content.value] : []))
    .join(separator);
}

function toMessage(content: A2aContent, { contextId, taskId }: A2aSendOptions): Message {
  const isMessage = typeof content === 'object' && content !== null && 'parts' in content;
  const given = isMessage ? content : { parts: [content].flat() };
  const parts = [given.parts].flat().map(toPart);
  if (parts.length === 0) throw new TypeError('A message needs at least one part.');
  return {
    messageId: given.messageId || randomUUID(),
    contextId: contextId ?? given.contextId ?? '',
    taskId: taskId ?? given.taskId ?? '',
    role: given.role || ROLE_USER,
    parts,
    metadata: asJson(given.metadata),
    extensions: given.extensions ?? [],
    referenceTaskIds: given.referenceTaskIds ?? [],
  };
}

export function toPart(given: A2aPart): Part {
  const part = typeof given === 'string' ? { text: given } : given;
  const content = contentOf({ ...part });
  if (!content) {
    throw new TypeError(
      'A part must be a string, or have `text`, `raw` (bytes), `url` or `data`, but got ' +
        inspect(given, { depth: 1, maxStringLength: 40, breakLength: Infinity }),
    );
  }
  const { filename = '', mediaType = '', metadata } = part as Partial<Part>;
  return { content, filename, mediaType, metadata: asJson(metadata) };
}

function contentOf(part: Pick<Part, 'content'> & Record<string, unknown>): Part['content'] {
  const fields: Record<string, unknown> = part.content
    ? { [part.content.$case]: part.content.value }
    : part;
  const { text, raw, url, data } = fields;
  if (typeof text === 'string') return { $case: 'text', value: text };
  if (typeof url === 'string') return { $case: 'url', value: url };
  if (raw instanceof Uint8Array) return { $case: 'raw', value: Buffer.from(raw) };
  return data === undefined ? undefined : { $case: 'data', value: asJson(data) };
}

/** gRPC would send a Date as `{}`; this way a value means the same on every transport. */
function asJson<T>(value: T): T {
  return value === undefined ? value : (JSON.parse(JSON.stringify(value)) as T);
}
