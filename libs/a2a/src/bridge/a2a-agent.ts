import { AcpAgentBuilder, type BuiltAgent, type PromptContext, RequestError } from 'nestjs-acp';
import { ExposedError } from '#internal';
import { invalidParams, type MaybePromise, PROTOCOL_VERSION } from '#portable';
import type { A2aClient } from '../a2a-client.js';
import { loadSdk } from '../transport/sdk.js';
import { A2aStreamError } from '../errors.js';
import { checkKeys } from '../option-keys.js';
import { relay } from './relay.js';

/** Cards often list fewer input modes than their agents take, so refusing a file is left to those. */
const promptCapabilities = { image: true, audio: true, embeddedContext: true };

/** What editors are told about a bridged agent, and whose credentials it uses. */
export interface A2aAgentOptions {
  /** Default: the card's name. */
  name?: string;
  /** The name that editors show. Default: the card's name. */
  title?: string;
  /** Default: the card's version. */
  version?: string;
  /** Headers for one turn's requests, laid over the transport's, such as that user's own token. */
  headers?: (
    user: PromptContext['user'],
    turn: PromptContext,
  ) => MaybePromise<Record<string, string> | undefined>;
}

/**
 * Makes an ACP agent of an A2A agent, for `AcpModule.forRoot({ agents })` or to `run()` on stdio.
 * Each session is one A2A context. Closing the agent leaves the client open.
 */
export function a2aAgent(client: A2aClient, options: A2aAgentOptions = {}): BuiltAgent {
  checkKeys('a2aAgent()', options, ['name', 'title', 'version', 'headers']);
  const { headers, ...about } = options;
  return new AcpAgentBuilder(about)
    .onInitialize(async (_, { signal }) => {
      const card = await client.connect({ signal }).catch(explain);
      const { name = card.name, title = card.name, version = card.version || 'unknown' } = options;
      return {
        protocolVersion: PROTOCOL_VERSION,
        agentInfo: { name, title, version },
        agentCapabilities: { promptCapabilities },
      };
    })
    .onPrompt(async (_, turn) => {
      const own = await headers?.(turn.user, turn);
      return relay(client, turn, own).catch(explain);
    }, promptCapabilities)
    .build();
}

/** The editor learns what was wrong with its prompt. Other causes may name our hosts, and are logged. */
async function explain(cause: unknown): Promise<never> {
  if (cause instanceof RequestError) throw cause;
  const { ContentTypeNotSupportedError, RequestMalformedError } = await loadSdk();
  if (cause instanceof ContentTypeNotSupportedError || cause instanceof RequestMalformedError) {
    throw invalidParams(cause.message);
  }
  const message =
    cause instanceof A2aStreamError
      ? 'The connection to the A2A agent ended before its task did.'
      : "The A2A agent can't be reached, or refused the request.";
  throw new ExposedError(message, { cause });
}
