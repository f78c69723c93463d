import type * as Acp from '@agentclientprotocol/sdk';
import { parseParams } from '../protocol/extensions.js';
import { clientApp, RequestError } from '../protocol/sdk.js';
import type { AgentConnection } from './connection.js';
import type { ClientCore } from './core.js';
import type { AcpSessionContext, ExtensionHandlers } from './handlers.js';
import { masked } from './masked.js';
import { answerQuestions } from './questions.js';
import type { SessionState } from './session-state.js';
import { tracingRequests } from './tracing.js';

/** The SDK app that answers one connection's requests. It serves only what was advertised. */
export function appFor(core: ClientCore, connection: AgentConnection): Acp.ClientApp {
  const { files, terminals, extRequests } = core.settings;
  const { fs, terminal } = connection.capabilities;
  const app = tracingRequests(core, clientApp());

  const inSession =
    <Request extends { sessionId: string }, Response>(
      handle: (request: Request, context: AcpSessionContext, session: SessionState) => Response,
    ) =>
    ({ params, signal }: { params: Request; signal: AbortSignal }): Promise<Awaited<Response>> =>
      masked(core, signal, async (): Promise<Awaited<Response>> => {
        const session = core.sessions.serving(params.sessionId);
        if (!session) throw RequestError.sessionNotFound(params.sessionId);
        const { cwd, additionalDirectories = [] } = session.setup;
        return await handle(params, { signal, cwd, additionalDirectories }, session);
      });
  const inTerminal = <Response>(
    handle: (request: Acp.TerminalOutputRequest, context: AcpSessionContext) => Response,
  ): ReturnType<typeof inSession<Acp.TerminalOutputRequest, Response>> =>
    inSession((request: Acp.TerminalOutputRequest, context) => {
      core.terminals.check(request);
      return handle(request, context);
    });

  answerQuestions(app, core, connection);
  if (fs?.readTextFile && files?.readTextFile) {
    app.onRequest(
      'fs/read_text_file',
      inSession((request: Acp.ReadTextFileRequest, context) =>
        files.readTextFile!(request, context),
      ),
    );
  }
  if (fs?.writeTextFile && files?.writeTextFile) {
    app.onRequest(
      'fs/write_text_file',
      inSession((request: Acp.WriteTextFileRequest, context) =>
        files.writeTextFile!(request, context),
      ),
    );
  }
  if (terminal && terminals) {
    const create = inSession((request: Acp.CreateTerminalRequest, context, session) =>
      core.terminals.create(request, context, { session, connection }),
    );
    app
      .onRequest('terminal/create', create)
      .onRequest('terminal/output', inTerminal(terminals.output.bind(terminals)))
      .onRequest('terminal/wait_for_exit', inTerminal(terminals.waitForExit.bind(terminals)))
      .onRequest('terminal/kill', inTerminal(terminals.kill.bind(terminals)))
      .onRequest('terminal/release', inTerminal(core.terminals.releaseOne.bind(core.terminals)));
  }
  return app.onRequest('*', ({ method, params, signal }) =>
    masked(core, signal, async () => {
      const result = runExtension(extRequests, method, params, signal);
      if (!result) throw RequestError.methodNotFound(method);
      return (await result) ?? {};
    }),
  );
}

/** Runs the handler of a custom method. Gives nothing if there is none. */
export function runExtension(
  handlers: ExtensionHandlers | undefined,
  method: string,
  params: unknown,
  signal: AbortSignal,
): Promise<unknown> | undefined {
  const entry = method.startsWith('_') && (handlers?.[method as `_${string}`] ?? handlers?.['*']);
  if (!entry) return undefined;
  const run = async (): Promise<unknown> =>
    typeof entry === 'function'
      ? entry(params, { signal, method })
      : entry.handler(await parseParams(entry.schema, params), { signal, method });
  return run();
}
