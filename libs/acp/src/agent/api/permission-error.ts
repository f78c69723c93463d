/** The user did not allow a tool call, so its work did not run. */
export class AcpPermissionError extends Error {
  override readonly name = 'AcpPermissionError';

  constructor(title: string) {
    super(`Permission was not given: ${title}`);
  }
}
