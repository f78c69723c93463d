import { AcpClient } from 'nestjs-acp';
import type { PullArguments } from './arguments.js';
import { Exit, logger, warn } from './exit.js';
import { printable } from './printable.js';

interface Changes {
  patch: string;
  encoding: 'utf8' | 'base64';
  warning?: string;
}

/** Prints a hosted session's changes as a patch. It closes nothing, which would cancel a running turn. */
export async function pull({
  transport,
  protocolVersions,
  session,
}: PullArguments): Promise<number> {
  const client = await AcpClient.builder()
    .withTransport(transport)
    .protocolVersions(protocolVersions)
    .requestTimeout(Infinity)
    .logger(logger)
    .build();
  if (!client.agent?.agentCapabilities?._meta?.['nestjs-acp/files'])
    throw new Error("This agent offers no session's changes. Only a hosted one does.");
  // A resume stores its `cwd`, which has to stay the one by which an editor finds the session.
  const found = (await client.listSessions()).find((each) => each.sessionId === session);
  if (!found) throw new Error(`You have no session ${session} with this agent.`);
  const { sessionId, cwd } = found;
  await client.resumeSession({ sessionId, cwd });
  const { patch, encoding, warning } = await client.extRequest<Changes>(
    '_nestjs-acp/files/changes',
    { sessionId },
  );
  if (warning) warn(warning);
  if (!patch) warn('The session has no changes.');
  const bytes = Buffer.from(patch, encoding);
  process.stdout.write(process.stdout.isTTY ? printable(bytes.toString()) : bytes);
  return Exit.ok;
}
