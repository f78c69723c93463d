// Version 2's requests and answers, to and from the shapes of version 1 that users see.
import type * as Acp from '@agentclientprotocol/sdk';
import type * as V2 from '@agentclientprotocol/sdk/experimental/v2';
import { RECONNECT } from '../../../protocol/extensions.js';
import type { SessionSettings } from '../../core/connection.js';
import { isObject } from '../../../protocol/json.js';

type Fields = Record<string, unknown>;

/** The fields of `initialize` that version 2 reads. */
export function initializeFields(
  { auth, elicitation, _meta = {} }: Acp.ClientCapabilities,
  info: Acp.Implementation,
  v1Extensions: object,
): Fields {
  const kept = Object.entries(_meta ?? {}).filter(
    ([key]) => key === RECONNECT.capability || !Object.hasOwn(v1Extensions, key),
  );
  const capabilities = {
    auth: auth?.terminal ? { terminal: {} } : undefined,
    elicitation,
    _meta: Object.fromEntries(kept),
  };
  return { info, capabilities };
}

export function toAgent(answer: V2.InitializeResponse): Acp.InitializeResponse {
  const { protocolVersion, info, capabilities, authMethods, _meta } = answer;
  const { session, auth, ...others } = capabilities ?? {};
  const { prompt, mcp, ...offered } = session ?? {};
  const methods = objectsIn(authMethods).map(({ methodId, type, ...method }) => ({
    ...method,
    id: methodId,
    ...(type !== 'agent' && { type }),
  }));
  const agentCapabilities = {
    ...others,
    loadSession: Boolean(session),
    promptCapabilities: {
      image: Boolean(prompt?.image),
      audio: Boolean(prompt?.audio),
      embeddedContext: Boolean(prompt?.embeddedContext),
    },
    mcpCapabilities: { http: Boolean(mcp?.http), sse: false },
    sessionCapabilities: session ? { list: {}, resume: {}, close: {}, ...offered } : {},
    auth: { ...auth, ...(methods.length > 0 && { logout: {} }) },
  };
  return {
    protocolVersion,
    agentInfo: info,
    agentCapabilities,
    authMethods: methods,
    ...(_meta && { _meta }),
  } as Acp.InitializeResponse;
}

/** Version 2 names the type of a server that is a command, too. */
export function fromSetup<Setup extends Acp.NewSessionRequest>(setup: Setup): Setup {
  return { ...setup, mcpServers: setup.mcpServers.map((server) => ({ type: 'stdio', ...server })) };
}

/** The answer to a call that opens a session or sets an option. */
export function toSettings({ configOptions, availableCommands, _meta }: Fields): SessionSettings {
  const options = Array.isArray(configOptions) ? toConfigOptions(configOptions) : undefined;
  return {
    configOptions: options,
    modes: options && modesIn(options),
    commands: Array.isArray(availableCommands) ? toCommands(availableCommands) : undefined,
    _meta: isObject(_meta) ? _meta : undefined,
  };
}

export function toConfigOptions(options: unknown): Acp.SessionConfigOption[] {
  const toChoice = ({ groupId, ...choice }: Fields): Fields =>
    groupId === undefined ? choice : { ...choice, group: groupId };
  return objectsIn(options).map(({ configId, ...option }) => ({
    id: configId,
    ...option,
    ...(option.type === 'select' && { options: objectsIn(option.options).map(toChoice) }),
  })) as Acp.SessionConfigOption[];
}

/** The option that stands for the modes. */
export function modeOptionIn(
  options: readonly Acp.SessionConfigOption[],
): Extract<Acp.SessionConfigOption, { type: 'select' }> | undefined {
  const selects = options
    .filter((option) => option.type === 'select')
    .filter(({ category }) => category === 'mode');
  return selects.find(({ id }) => id === 'mode') ?? selects[0];
}

function modesIn(options: readonly Acp.SessionConfigOption[]): Acp.SessionModeState | undefined {
  const option = modeOptionIn(options);
  if (!option) return undefined;
  const choices = option.options.flatMap((each) => ('group' in each ? each.options : each));
  return {
    currentModeId: option.currentValue,
    availableModes: choices.map(({ value, ...mode }) => ({ id: value, ...mode })),
  };
}

export function toCommands(commands: unknown): Acp.AvailableCommand[] {
  return objectsIn(commands).map(({ type, input, ...command }) => {
    const { type: inputType, ...hint } = isObject(input) ? input : ({} as Fields);
    return {
      ...command,
      ...(type !== 'command' && { type }),
      ...(isObject(input) && { input: inputType === 'text' ? hint : input }),
    };
  }) as Acp.AvailableCommand[];
}

function objectsIn(list: unknown): Fields[] {
  return Array.isArray(list) ? list.filter(isObject) : [];
}
