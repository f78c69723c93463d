import { existsSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, sep } from 'node:path';
import {
  AcpClient,
  type FileHandlers,
  localFiles,
  localTerminals,
  type TerminalHandlers,
} from 'nestjs-acp';
import type { ChatArguments } from '../arguments.js';
import { readAction, runAction, writeAction } from './actions.js';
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
  const warn = (message: string): void => screen.line(message, 'yellow');
  const builder = AcpClient.builder()
    .withTransport(transport)
    .reconnectTimeout(reconnectTimeout)
    .protocolVersions(protocolVersions)
    .logger({ warn, error: warn })
    // A lost agent also fails the call that was waiting for it, which is where it is reported.
    .streamingErrorHandler((error) => error.name === 'AcpConnectionError' || warn(error.message))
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
  const files = localFiles() as Required<FileHandlers>;
  const terminals = shownOn(screen, localTerminals());
  const asksToRead = holdsHome(given.cwd);
  return builder
    .files({
      async readTextFile(request, context) {
        if (asksToRead) await consent.require(readAction(request), context.signal);
        return files.readTextFile(request, context);
      },
      async writeTextFile(request, context) {
        const { sessionId, path, content } = request;
        const preview = await previewOf(path, content, async () => {
          return (await files.readTextFile({ sessionId, path }, context)).content;
        });
        await consent.require(writeAction(request, preview), context.signal);
        return files.writeTextFile(request, context);
      },
    })
    .terminals({
      ...terminals,
      async create(request, context) {
        await consent.require(runAction(request), context.signal);
        return terminals.create(request, context);
      },
    })
    .build({ lazy: true });
}

/** A new terminal starts in the home folder, which is no project, and has the user's keys. */
function holdsHome(directory: string): boolean {
  const real = (path: string): string => join(existsSync(path) ? realpathSync(path) : path, sep);
  return real(homedir()).startsWith(real(directory));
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
