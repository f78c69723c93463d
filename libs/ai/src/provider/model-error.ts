import { RequestError } from 'nestjs-acp';
import { ErrorCode } from '#portable';

/** Why a call of a model failed. */
export type ModelErrorKind =
  | 'rateLimit'
  | 'unavailable'
  | 'unreachable'
  | 'timeout'
  | 'tooLong'
  | 'key'
  | 'access'
  | 'credit'
  | 'notFound'
  | 'invalid'
  | 'brokeOff'
  | 'output'
  | 'other';

const SOON = 'Try again soon.';
const OPERATOR = 'Tell whoever runs this agent.';

/** A wrong key gets no 401, at which a client would ask its own user to sign in. */
const TOLD: Record<ModelErrorKind, [code: number, what: string, advice?: string]> = {
  rateLimit: [429, 'The model is over its rate limit', SOON],
  unavailable: [503, 'The model is overloaded or down', SOON],
  unreachable: [503, "The model can't be reached", SOON],
  timeout: [504, 'The model took too long', 'Try again.'],
  tooLong: [413, 'The prompt is too long for the model', 'Shorten it, or attach less.'],
  key: [502, "The model's API key is wrong or missing", OPERATOR],
  access: [502, 'The model refused access', OPERATOR],
  credit: [502, "The model's account has run out of credit", OPERATOR],
  notFound: [502, 'The model was not found', OPERATOR],
  invalid: [ErrorCode.internal, 'The model refused the request'],
  brokeOff: [ErrorCode.internal, "The model's answer broke off before its end"],
  output: [ErrorCode.internal, "The model's answer does not fit the expected form"],
  other: [ErrorCode.internal, 'The model failed'],
};

/** A model has failed. The message is for the user, and quotes nothing. `cause` is the AI SDK's error. */
export class ModelError extends RequestError {
  constructor(
    readonly kind: ModelErrorKind,
    override readonly cause: unknown,
    detail?: string,
  ) {
    const [code, what, advice] = TOLD[kind];
    super(code, `${what}${detail ? ` (${detail})` : ''}.${advice ? ` ${advice}` : ''}`);
  }
}

interface ProviderFailure {
  name?: string;
  message?: string;
  code?: unknown;
  statusCode?: number;
  responseBody?: string;
  lastError?: unknown;
  cause?: unknown;
}

/** Providers agree on few statuses, and a failure inside a stream has none. */
const WORDINGS: [ModelErrorKind, RegExp][] = [
  ['credit', /insufficient.(quota|balance)|credit balance/i],
  ['key', /api.key.(is )?(not valid|invalid|expired)|(invalid|incorrect).(x-)?api.key/i],
  [
    'tooLong',
    /context.(length|window|size|limit)|(prompt|input|request).(is )?too.(long|large)|maximum number of tokens/i,
  ],
];
const STREAM_WORDINGS: [ModelErrorKind, RegExp][] = [
  ['rateLimit', /rate.limit/i],
  ['unavailable', /overloaded|unavailable/i],
  ['invalid', /invalid.(request|argument|prompt)/i],
];
const STATUSES: Partial<Record<number, ModelErrorKind>> = {
  401: 'key',
  402: 'credit',
  403: 'access',
  404: 'notFound',
  408: 'timeout',
  413: 'tooLong',
  429: 'rateLimit',
};
/** With these, the AI SDK or a provider's package refuses a conversation before it sends anything. */
const UNSENDABLE =
  /^AI_(UnsupportedFunctionality|InvalidPrompt|InvalidDataContent|MissingToolResults|Download)Error$/;

/** What a model's stream has reported as an error. Nothing if the app's own code threw it. */
export function modelErrorOf(cause: unknown): ModelError | undefined {
  if (cause instanceof ModelError) return cause;
  const error = (Object(cause) as ProviderFailure).lastError ?? cause;
  const { name = '', message, statusCode: status, responseBody } = Object(error) as ProviderFailure;
  if (error instanceof Error && !/^(AI_|Gateway)/.test(name)) return undefined;
  if (UNSENDABLE.test(name)) return new ModelError('invalid', cause);
  if (name === 'AI_LoadAPIKeyError') return new ModelError('key', cause);
  const said = error instanceof Error ? `${message} ${responseBody}` : JSON.stringify(error);
  const worded = (wordings: typeof WORDINGS): ModelErrorKind | undefined =>
    wordings.find(([, words]) => words.test(said))?.[0];
  if (status !== undefined && status >= 400) {
    const kind = worded(WORDINGS) ?? STATUSES[status] ?? (status < 500 ? 'invalid' : 'unavailable');
    return new ModelError(kind, cause, `HTTP ${status}`);
  }
  if (name === 'AI_APICallError' && status === undefined) {
    return new ModelError('unreachable', cause, systemCodeOf(error));
  }
  const isCut = /^AI_(APICall|InvalidResponseData|NoOutputGenerated|JSONParse)Error$/.test(name);
  return new ModelError(
    worded([...WORDINGS, ...STREAM_WORDINGS]) ?? (isCut ? 'brokeOff' : 'other'),
    cause,
  );
}

/** The system's name for a network fault, such as ECONNREFUSED. */
function systemCodeOf(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  const { code, cause } = error as ProviderFailure;
  return typeof code === 'string' && /^[A-Z_]+$/.test(code) ? code : systemCodeOf(cause);
}

/** Whether a request with other content might be taken. An item that a provider has forgotten gives a 404. */
export function isAboutContent({ kind }: ModelError): boolean {
  return kind === 'invalid' || kind === 'tooLong' || kind === 'notFound';
}
