import { AcpClient } from 'nestjs-acp';
import type { ConnectArguments } from '../arguments.js';
import { Exit, logger, report, warn } from '../exit.js';
import { StandIn } from './stand-in.js';

/** Serves stdio until the editor ends it. */
export async function connect(given: ConnectArguments): Promise<number> {
  if (process.stdin.isTTY)
    warn('connect waits for an editor on stdin. To talk yourself, use chat.');
  const builder = AcpClient.builder()
    .withTransport(given.transport)
    .reconnectTimeout(given.reconnectTimeout)
    .protocolVersions(given.protocolVersions)
    .logger(logger);
  let code: number = Exit.ok;
  const standIn = new StandIn(builder, (error) => {
    code = report(error);
    // The editor still gets its answer.
    void standIn.agent.close();
  });
  await standIn.agent.run({ protocolVersions: given.protocolVersions.includes(2) ? [1, 2] : [1] });

  if (code === Exit.ok && !standIn.remote) {
    // With no editor, it serves to check the URL and the token.
    await (await builder.build()).close();
  }
  // Closing would cancel a running turn, which is to outlive the editor.
  if (standIn.turns === 0) await standIn.remote?.close();
  return code;
}
