import { AcpClient, localFiles, localTerminals, type TerminalHandlers } from 'nestjs-acp';
import type { ChatArguments } from '../arguments.js';
import { logger } from '../exit.js';
import type { Consent } from './consent.js';
import { previewOf } from './preview.js';
import type { Screen } from './screen.js';

/** A client that serves files and terminals in the session's directory, as an editor does. */
export function clientFor(
  given: ChatArguments,
  consent: Consent,
  screen: Screen,
): Promise<AcpClient> {
  const { transport, reconnectTimeout, protocolVersions, auth } = given;
  const builder = AcpClient.builder()
    .withTransport(transport)
    .reconnectTimeout(reconnectTimeout)
    .protocolVersions(protocolVersions)
    .logger(logger)
    // A lost agent also fails the call that was waiting for it, which is where it is reported.
    .streamingErrorHandler(
      (error) => error.name === 'AcpConnectionError' || logger.warn(error.message),
    )
    .onPermission((request, context) => consent.answer(request, context));
  if (auth) builder.auth(auth);

  // A subprocess has this machine already, and Gemini CLI can't create a file that reads as missing.
  if ('command' in transport) {
    const terminals = shownOn(screen, localTerminals({ inheritEnv: true, env: transport.env }));
    return builder
      .files(localFiles({ missing: 'empty' }))
      .terminals(terminals)
      .build({ lazy: true });
  }
  const files = localFiles();
  const terminals = shownOn(screen, localTerminals());
  return builder
    .files({
      readTextFile: files.readTextFile,
      async writeTextFile(request, context) {
        const { sessionId, path, content: newText } = request;
        const content = await previewOf(path, newText, async () => {
          return (await files.readTextFile!({ sessionId, path }, context)).content;
        });
        await consent.require({ title: `Write ${path}`, content }, context.signal);
        return files.writeTextFile!(request, context);
      },
    })
    .terminals({
      ...terminals,
      async create(request, context) {
        const { command, args = [], env = [] } = request;
        const words = [...env.map(({ name, value }) => `${name}=${value}`), command, ...args];
        const line = words.map((word) => (/^[^\s"']+$/.test(word) ? word : JSON.stringify(word)));
        await consent.require({ title: `Run ${line.join(' ')}` }, context.signal);
        return terminals.create(request, context);
      },
    })
    .build({ lazy: true });
}

/** An editor shows a terminal while it runs. Here its output is shown when the agent is done with it. */
function shownOn(screen: Screen, terminals: TerminalHandlers): TerminalHandlers {
  return {
    ...terminals,
    async release(request, context) {
      screen.toolCalls.output((await terminals.output(request, context)).output);
      return terminals.release(request, context);
    },
  };
}
