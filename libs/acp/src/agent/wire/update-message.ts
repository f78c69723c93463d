/** A `session/update` message, from the JSON of its parts. */
export function updateMessage(
  sessionIdJson: string,
  updateJson: string,
  metaJson?: string,
): string {
  const meta = metaJson ? `,"_meta":${metaJson}` : '';
  return `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":${sessionIdJson},"update":${updateJson}${meta}}}`;
}
