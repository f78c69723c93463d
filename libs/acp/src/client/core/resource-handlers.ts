import { invalidParams } from '../../protocol/errors.js';
import { isAbsolutePath, resolvePath } from '../../protocol/paths.js';
import { RequestError } from '../../protocol/sdk.js';
import type { AcpSessionContext } from '../api/handlers.js';
import type { AgentConnection, ResourceHandlers, ResourceRequests } from './connection.js';
import { masked } from './masked.js';
import type { ClientParts } from './parts.js';
import type { SessionState } from './session-state.js';

type Handler<Request> = (
  request: Request,
  context: AcpSessionContext,
  owner: { session: SessionState; connection: AgentConnection },
) => unknown;

/** Serves an agent's requests for files and terminals. The wire passes on only advertised ones. */
export function resourceHandlers(parts: ClientParts): ResourceHandlers {
  const { files, terminals } = parts.settings;
  let hasWarned = false;

  const inSession =
    <Request extends { sessionId: string }>(handle: Handler<Request>) =>
    (request: Request, signal: AbortSignal, connection: AgentConnection): Promise<unknown> =>
      masked(parts, signal, () => {
        const session = parts.sessions.serving(request.sessionId);
        if (!session) throw RequestError.sessionNotFound(request.sessionId);
        const { cwd, additionalDirectories = [] } = session.terms.setup;
        return handle(request, { signal, cwd, additionalDirectories }, { session, connection });
      });
  /** The user was told that a given-up turn had ended, so it may change nothing more. */
  const acting = <Request extends { sessionId: string }>(
    handle: Handler<Request>,
  ): ReturnType<typeof inSession<Request>> =>
    inSession((request: Request, context, owner) => {
      if (!parts.givenUp.has(owner.session)) return handle(request, context, owner);
      throw RequestError.requestCancelled(undefined, 'the turn was cancelled');
    });
  const inTerminal = (
    handle: Handler<ResourceRequests['killTerminal']>,
  ): ResourceHandlers['killTerminal'] =>
    inSession((request, context, owner) => {
      parts.terminals.check(request);
      return handle(request, context, owner);
    });
  const absolute = (path: string, { cwd }: AcpSessionContext): string => {
    if (isAbsolutePath(path)) return path;
    // These are meant as no file in the session's directory, and a write would make one there.
    if (/^(~[\\/]|file:\/\/)/.test(path)) {
      throw invalidParams(`${JSON.stringify(path)} is not an absolute path`);
    }
    if (!hasWarned) {
      parts.settings.logger.warn(
        "The agent sends relative paths. They start at the session's cwd.",
      );
    }
    hasWarned = true;
    return resolvePath(cwd, path);
  };

  return {
    readTextFile: inSession((request, context) =>
      files!.readTextFile!({ ...request, path: absolute(request.path, context) }, context),
    ),
    writeTextFile: acting((request, context) =>
      files!.writeTextFile!({ ...request, path: absolute(request.path, context) }, context),
    ),
    createTerminal: acting((request, context, owner) => {
      const resolved = request.cwd ? { ...request, cwd: absolute(request.cwd, context) } : request;
      return parts.terminals.create(resolved, context, { ...owner, turn: owner.session.turn });
    }),
    terminalOutput: inTerminal((request, context) => terminals!.output(request, context)),
    waitForExit: inTerminal((request, context) => terminals!.waitForExit(request, context)),
    killTerminal: inTerminal((request, context) => terminals!.kill(request, context)),
    releaseTerminal: inTerminal((request, context) => parts.terminals.releaseOne(request, context)),
  };
}
