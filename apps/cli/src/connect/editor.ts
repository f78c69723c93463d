import {
  type Acp,
  type AcpClientBuilder,
  type AcpConnection,
  type AcpHandlerContext,
  withStandardKinds,
} from 'nestjs-acp';
import { withoutOurMeta } from './meta.js';

/** Whether the editor has closed our stdin. */
export function hasEditorLeft(): boolean {
  return process.stdin.readableEnded || process.stdin.destroyed;
}

/** Makes the remote agent's client advertise what the editor does, and pass its requests on. */
export function actFor(
  editor: AcpConnection,
  { clientCapabilities = {}, clientInfo }: Acp.InitializeRequest,
  builder: AcpClientBuilder,
): AcpClientBuilder {
  const ask =
    <Method extends Acp.ClientRequestMethod>(method: Method) =>
    (params: Acp.ClientRequestParamsByMethod[Method], { signal }: AcpHandlerContext) =>
      editor.request(method, params, { signal });
  const { readTextFile, writeTextFile, terminal, elicitationForm, elicitationUrl } =
    editor.capabilities;

  builder
    // A terminal sign-in would run this command, and not the agent's.
    .clientCapabilities({ ...withoutOurMeta(clientCapabilities), auth: undefined })
    .onPermission((request, context) =>
      ask('session/request_permission')(withStandardKinds(request), context).catch(leaveOpen),
    )
    .files({
      ...(readTextFile && { readTextFile: ask('fs/read_text_file') }),
      ...(writeTextFile && { writeTextFile: ask('fs/write_text_file') }),
    })
    .onExtRequest('*', (params, { method, signal }) =>
      editor.request(method, params, { signal, timeout: Infinity, nonstandard: true }),
    )
    .onExtNotification('*', (params, { method }) =>
      editor.notify(method, params, { nonstandard: true }),
    );
  if (clientInfo) builder.clientInfo(clientInfo);
  if (terminal) {
    builder.terminals({
      create: ask('terminal/create'),
      output: ask('terminal/output'),
      waitForExit: ask('terminal/wait_for_exit'),
      kill: ask('terminal/kill'),
      release: ask('terminal/release'),
    });
  }
  if (elicitationForm || elicitationUrl) {
    builder
      .onElicitation((request, context) =>
        ask('elicitation/create')(request, context).catch(leaveOpen),
      )
      .onElicitationComplete((params) => editor.notify('elicitation/complete', params));
  }
  return builder;
}

/** An editor that quits has not said no. The question stays for whoever loads the session next. */
function leaveOpen(error: unknown): Promise<never> {
  if (!hasEditorLeft()) throw error;
  return new Promise(() => {});
}
