/** In the `_meta` of a tool call: its {@link ToolApproval}. */
export const APPROVAL = 'nestjs-acp/approval';

/** Who has to allow a tool call, and what they answered. */
export interface ToolApproval {
  /** Who has to answer, if the session's user may not. */
  approver?: string;
  /** It is missing until the answer has come. */
  approved?: boolean;
  /** Who answered. */
  by?: string;
  /** When they answered, in ISO 8601. */
  at?: string;
  reason?: string;
}

/** What the user and the model are told of a call that was not allowed. */
export function refusalText(reason?: string): string {
  return `Permission was not given.${reason ? ` The reason: ${reason}` : ''}`;
}
