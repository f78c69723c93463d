import type { ConfigurableModuleAsyncOptions } from '@nestjs/common';
import type { A2a } from '../sdk-types.js';

/** What a served agent's card says, laid over what its class declares. */
export interface A2aCardOptions {
  /** Default: the agent's `title`, or else its `name`. */
  name?: string;
  /** What the agent is for. Other agents choose by this and by `skills`. */
  description?: string;
  /** Default: the agent's version. */
  version?: string;
  /** What the agent can do. Default: one skill with its name and description. */
  skills?: readonly (Partial<A2a.AgentSkill> & { id: string; name: string; description: string })[];
  /** Who runs the agent. */
  provider?: { organization: string; url: string };
  /** A page about the agent. */
  documentationUrl?: string;
  /** The agent's icon. */
  iconUrl?: string;
  /** The media types that messages may have. Default: what the prompt handler takes. */
  defaultInputModes?: readonly string[];
  /** The media types of the agent's answers. Default: `text/plain`. */
  defaultOutputModes?: readonly string[];
  /** How callers sign in, as on a card's JSON. Default: a bearer token, if `identify` is set. */
  securitySchemes?: Record<string, object>;
  /** Which of the schemes a caller needs. Default: any one of them. */
  securityRequirements?: readonly object[];
  /** The protocol extensions that the agent's handler understands. */
  capabilities?: { extensions?: readonly (Partial<A2a.AgentExtension> & { uri: string })[] };
}

/** The options of `A2aModule.serve`. */
export interface A2aServeOptions {
  /** The name of one of the application's agents. Default: the default agent. */
  agent?: string;
  /** Where it is served, under the global prefix. Default: `/a2a`. */
  path?: string;
  /** Laid over the card that is derived from the agent. */
  card?: A2aCardOptions;
  /** The public address of `path`, for the card. Default: the address that the card was asked for at. */
  url?: string;
  /** The `cwd` of the sessions that A2A callers start. Default: the process's. */
  cwd?: string;
}

/**
 * Options that come from other providers: `useFactory` with `inject`, or a `useClass` or
 * `useExisting` provider with the method `createA2aOptions()`.
 */
export interface A2aServeAsyncOptions extends ConfigurableModuleAsyncOptions<
  A2aServeOptions,
  'createA2aOptions'
> {}
