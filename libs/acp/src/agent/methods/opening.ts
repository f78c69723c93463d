// What new, load, resume and fork have in common, with or without a store.
import type * as Acp from '@agentclientprotocol/sdk';
import { invalidParams } from '../../protocol/errors.js';
import { END_OF_REPLAY, END_OF_REPLAY_KEY } from '../../protocol/extensions.js';
import { nameLimit } from '../../protocol/limits.js';
import { isAbsolutePath } from '../../protocol/paths.js';
import type { Call } from '../connection/call.js';
import type { Connection } from '../connection/connection.js';
import { Fault, overLimit } from '../failures.js';
import type { Workspace } from '../session/session.js';
import type { Offer, Settings } from '../session/settings.js';
import { visibleOptions } from '../session/updates.js';
import { pick } from './method.js';

export type OpenRequest = Workspace & Pick<Acp.NewSessionRequest, 'systemPrompt' | '_meta'>;
export type OpenResult = Partial<Acp.NewSessionResponse>;

export function checkAbsolute(field: string, path: string): void {
  if (!isAbsolutePath(path)) throw invalidParams(`${field} must be an absolute path`);
}

export function checkOpenRequest({ connection, params }: Call<OpenRequest>): void {
  const { sessionCapabilities: session, mcpCapabilities: mcp } =
    connection.advertised!.capabilities;
  const { cwd, additionalDirectories = [], mcpServers = [], systemPrompt } = params;
  checkAbsolute('cwd', cwd);
  if (additionalDirectories.length > 0 && !session?.additionalDirectories)
    unsupported('additionalDirectories');
  for (const path of additionalDirectories) checkAbsolute('each of additionalDirectories', path);
  for (const server of mcpServers) {
    const type = 'type' in server && server.type;
    if ((type === 'http' || type === 'sse') && !mcp?.[type])
      unsupported(`MCP servers over ${type}`);
  }
  if (!systemPrompt) return;
  if (!session?.systemPrompt) unsupported('a system prompt');
  const { mode, content } = systemPrompt;
  if (mode !== 'append' && !(mode === 'override' && session.systemPrompt.mode?.override)) {
    unsupported('this mode of system prompt');
  }
  if (content.some((block) => block.type !== 'text'))
    unsupported('other blocks than text in a system prompt');
}

function unsupported(what: string): never {
  throw invalidParams(`this agent does not take ${what}`);
}

export function openResult(result: unknown): OpenResult {
  const picked = pick<OpenResult>(result, 'sessionId', 'modes', 'configOptions');
  const { sessionId } = picked;
  if (sessionId != null && (typeof sessionId !== 'string' || sessionId === '')) {
    throw new Fault('the session id must be a string that is not empty');
  }
  return picked;
}

export function idInUse(): Fault {
  return new Fault('the handler returned a session id that is already in use');
}

/** The settings as one client may see them. */
export function offerTo({ capabilities }: Connection, { modes, configOptions }: Settings): Offer {
  return {
    ...(modes && { modes }),
    ...(configOptions && { configOptions: visibleOptions(configOptions, capabilities) }),
  };
}

/** Keeps the connection within `limits.sessions` as it gets the session `id`. */
export function makeRoom(connection: Connection, id: string): void {
  const { sessions, host } = connection;
  if (sessions.size < host.settings.limits.sessions || sessions.get(id)) return;
  const limit = nameLimit(host.settings.limits, 'sessions');
  const idle = sessions.longestIdle();
  if (!idle) throw overLimit(`Too many busy sessions on this connection: the limit is ${limit}`);
  host.log.warn(`A connection passed ${limit}, so its longest idle session was closed.`);
  connection.evict(idle);
}

export function markEndOfReplay({ capabilities, stream }: Connection, sessionId: string): void {
  if (capabilities.meta[END_OF_REPLAY_KEY]) stream.notify(END_OF_REPLAY, { sessionId });
}
