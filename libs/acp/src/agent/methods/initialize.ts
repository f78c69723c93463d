import type * as Acp from '@agentclientprotocol/sdk';
import { isObject } from '../../protocol/json.js';
import { PROTOCOL_VERSION } from '../../protocol/sdk.js';
import { negotiate } from '../api/capabilities.js';
import type { AgentDefinition } from '../definition/definition.js';
import { isTerminalAuth } from '../definition/wiring.js';
import { mcpCapabilities } from '../api/mcp-options.js';
import { always, type Method, pick, resultOf } from './method.js';
import { checkSetupSize } from './opening.js';
import { withUserTag } from './user-tag.js';

type Response = Acp.InitializeResponse;

const FIELDS = ['protocolVersion', 'agentCapabilities', 'authMethods', 'agentInfo'] as const;
const SESSION_METHODS = ['list', 'resume', 'close', 'delete', 'fork'] as const;

export const initialize: Method<Acp.InitializeRequest> = {
  isServed: always,

  prepare({ caller, params }) {
    checkSetupSize(caller, 'initialize', params);
    const capabilities = negotiate(params.clientCapabilities);
    caller.agree({ capabilities, clientInfo: params.clientInfo ?? undefined });
  },

  async run(call, handler) {
    const { agent, host } = call.caller;
    const derived = derive(agent, host.version);
    if (!handler) return derived;
    const given = pick<Response>(await resultOf(call, handler), ...FIELDS);
    return agent.replacesInitialize ? given : overlay(derived, given);
  },

  finish({ caller }, result) {
    const given = pick<Response>(result, ...FIELDS);
    const capabilities = either(given.agentCapabilities, caller.host.backend.capabilities);
    const authMethods = given.authMethods?.filter(
      (method) => caller.capabilities.terminalAuth || !isTerminalAuth(method),
    );
    const advertised = { capabilities: capabilities ?? {}, authMethods: authMethods ?? [] };
    caller.agree({ advertised: caller.host.share(advertised) });
    // A handler that echoes the client's version must not claim one that we don't speak.
    const protocolVersion = Math.min(given.protocolVersion ?? Infinity, PROTOCOL_VERSION);
    const response = { ...given, protocolVersion, agentCapabilities: capabilities, authMethods };
    return withUserTag(caller, response);
  },
};

/** What an agent's declaration says about it. */
export function derive({ name, options, handlers }: AgentDefinition, appVersion: string): Response {
  const { image, audio, embeddedContext } = handlers.get('session/prompt')?.prompt ?? {};
  const { systemPrompt, title, version = appVersion } = options;
  const served = SESSION_METHODS.filter((method) => handlers.has(`session/${method}`));
  const overrides = typeof systemPrompt === 'object' && systemPrompt.override;
  const sessionCapabilities = {
    ...Object.fromEntries(served.map((method) => [method, {}])),
    ...(options.additionalDirectories && { additionalDirectories: {} }),
    ...(systemPrompt && { systemPrompt: overrides ? { mode: { override: {} } } : {} }),
  };
  return {
    protocolVersion: PROTOCOL_VERSION,
    agentInfo: { name: options.name ?? name, version, ...(title && { title }) },
    authMethods: [...(options.authMethods ?? [])],
    agentCapabilities: {
      loadSession: handlers.has('session/load'),
      promptCapabilities: { image: !!image, audio: !!audio, embeddedContext: !!embeddedContext },
      mcpCapabilities: mcpCapabilities(options),
      sessionCapabilities,
      ...(handlers.has('logout') && { auth: { logout: {} } }),
    },
  };
}

/** A handler can add to what the class declares, but not withdraw it. */
function overlay(derived: Response, given: Partial<Response>): Response {
  const methods = [...(derived.authMethods ?? []), ...(given.authMethods ?? [])];
  return {
    protocolVersion: given.protocolVersion ?? derived.protocolVersion,
    agentInfo: given.agentInfo ?? derived.agentInfo,
    authMethods: [...new Map(methods.map((method) => [method.id, method])).values()],
    agentCapabilities: either(derived.agentCapabilities, given.agentCapabilities),
    ...(given._meta && { _meta: given._meta }),
  };
}

/** What either side advertises. */
export function either<T>(first: T, second: T): T {
  if (!isObject(first) || !isObject(second)) return second || (first ?? second);
  const keys = new Set([...Object.keys(first), ...Object.keys(second)]);
  return Object.fromEntries([...keys].map((key) => [key, either(first[key], second[key])])) as T;
}
