// What new, load, resume and fork have in common.
import type * as Acp from '@agentclientprotocol/sdk';
import { invalidParams } from '../../protocol/errors.js';
import { nameLimit } from '../../protocol/limits.js';
import { isAbsolutePath } from '../../protocol/paths.js';
import { ExposedError, overLimit } from '../core/failures.js';
import { OVERHEAD_BYTES, sizeOf } from '../core/memory-budget.js';
import type { Workspace } from '../core/session-data.js';
import type { Offer, Settings } from '../core/settings.js';
import type { Call } from './call.js';
import type { Caller } from './caller.js';
import { evict } from './closing.js';
import { pick } from './method.js';

export type OpenRequest = Omit<Workspace, 'namedBy'> &
  Pick<Acp.NewSessionRequest, 'systemPrompt' | '_meta'> & { sessionId?: string };
export type OpenResult = Partial<Acp.NewSessionResponse>;

export function checkAbsolute(field: string, path: string): void {
  if (!isAbsolutePath(path)) throw invalidParams(`${field} must be an absolute path`);
}

/** Refuses what the process would have to keep for as long as a connection or a session is open. */
export function checkSetupSize({ host }: Caller, what: string, value: unknown): void {
  const { limits } = host.settings;
  if (sizeOf(value) <= limits.setupBytes) return;
  throw invalidParams(`${what} is larger than ${nameLimit(limits, 'setupBytes')}`);
}

/** Checks the request, and takes the MCP servers that the agent can't reach out of it. */
export function checkOpenRequest(call: Call<OpenRequest>): void {
  const { caller, params } = call;
  const session = caller.advertised?.capabilities.sessionCapabilities;
  const { cwd, additionalDirectories = [], mcpServers, sessionId, systemPrompt } = params;
  const setup = [cwd, additionalDirectories, mcpServers, sessionId];
  checkSetupSize(caller, 'the sum of sessionId, cwd, additionalDirectories and mcpServers', setup);
  checkAbsolute('cwd', cwd);
  if (additionalDirectories.length > 0 && !session?.additionalDirectories)
    unsupported('additionalDirectories');
  for (const path of additionalDirectories) checkAbsolute('each of additionalDirectories', path);
  if (mcpServers?.length) call.becomes({ ...params, mcpServers: reachable(caller, mcpServers) });
  if (!systemPrompt) return;
  if (!session?.systemPrompt) unsupported('a system prompt');
  const { mode, content } = systemPrompt;
  if (mode !== 'append' && !(mode === 'override' && session.systemPrompt.mode?.override)) {
    unsupported('this mode of system prompt');
  }
  if (content.some((block) => block.type !== 'text'))
    unsupported('other blocks than text in a system prompt');
}

/** Zed sends all of its user's servers, whatever the agent advertised. */
function reachable(caller: Caller, servers: readonly Acp.McpServer[]): readonly Acp.McpServer[] {
  const mcpCapabilities = caller.advertised?.capabilities.mcpCapabilities;
  return servers.filter((server) => {
    const type = 'type' in server && server.type;
    if ((type !== 'http' && type !== 'sse') || mcpCapabilities?.[type]) return true;
    caller.host.warnOnce(
      `A client named an MCP server over ${type}, which ${caller.agent.name} does not advertise. ` +
        'Such servers are left out of its sessions.',
    );
    return false;
  });
}

function unsupported(what: string): never {
  throw invalidParams(`this agent does not take ${what}`);
}

export function workspaceOf({ caller, params }: Call<OpenRequest>): Workspace {
  const { cwd, additionalDirectories, mcpServers } = params;
  const namedBy = mcpServers?.length ? { user: caller.user, isLocal: caller.local } : undefined;
  return { cwd, additionalDirectories, mcpServers, namedBy };
}

/** Counts a workspace as held. Unless the call succeeds, that ends with it. */
export function holdWorkspace(call: Call, workspace: Workspace): () => void {
  const { host, payer } = call.caller;
  const bytes = OVERHEAD_BYTES + sizeOf({ ...workspace, namedBy: undefined });
  const release = host.memory.keep(payer, bytes);
  call.afterAnswer(() => call.has('failed') && release());
  return release;
}

export function openResult(result: unknown): OpenResult {
  const picked = pick<OpenResult>(result, 'sessionId', 'modes', 'configOptions');
  const { sessionId } = picked;
  if (sessionId != null && (typeof sessionId !== 'string' || sessionId === '')) {
    throw new ExposedError('the session id must be a string that is not empty');
  }
  return picked;
}

/** The settings as one client may see them. Zed ignores `modes` beside a list of options, even an empty one. */
export function offerTo({ capabilities }: Caller, settings: Settings): Offer {
  const hasOptions = settings.visibleOptions(capabilities).length > 0;
  return {
    ...(settings.modes && { modes: settings.modes }),
    ...(hasOptions && { configOptions: settings.optionsWithModes(capabilities) }),
  };
}

/** Keeps the caller within `limits.sessions` as it gets the session `id`. */
export function makeRoom(caller: Caller, id: string): void {
  const { sessions, host } = caller;
  if (sessions.size < host.settings.limits.sessions || sessions.get(id)) return;
  const limit = nameLimit(host.settings.limits, 'sessions');
  const idle = sessions.longestIdle();
  if (!idle) throw overLimit(`Too many busy sessions on this connection: the limit is ${limit}`);
  host.log.warn(`A connection passed ${limit}, so its longest idle session was closed.`);
  evict(caller, idle);
}

/** Makes the call's session active for its caller, who gets the updates past `position` behind the answer. */
export function activate(
  call: Call,
  position: number,
  workspace: Workspace,
  releaseSetup: () => void,
): void {
  const { caller, session } = call;
  const attachment = session.attach(caller);
  attachment.moveTo(workspace);
  caller.sessions.add({ session, attachment, releaseSetup });
  call.afterAnswer(() => session.welcome(attachment, position));
}
