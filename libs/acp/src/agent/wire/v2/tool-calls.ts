import type * as Acp from '@agentclientprotocol/sdk';
import { KEPT_PATCH } from '../../../protocol/extensions.js';
import {
  TERMINAL_META_KEYS,
  terminalReportIn,
} from '../../../protocol/transcript/terminal-meta.js';
import { gitPatch } from './git-patch.js';

/** What a call starts with, in place of what an earlier call with its id had. */
const FRESH = {
  name: null,
  kind: null,
  status: 'pending',
  content: [],
  locations: [],
  rawInput: null,
  rawOutput: null,
};

/** Gives one session's tool calls their version 2 shape. */
export class ToolCallForms {
  private readonly announced = new Set<string>();
  /** The terminals that the agent runs itself. Any other belongs to a version 1 client. */
  private readonly terminals = new Set<string>();

  /** The call's update, behind those of the command that it reports. */
  updatesFor(given: Acp.ToolCallUpdate & { sessionUpdate: string }): object[] {
    const { toolCallId } = given;
    const isRestart = given.sessionUpdate === 'tool_call' && this.announced.has(toolCallId);
    if (given.sessionUpdate === 'tool_call') this.announced.add(toolCallId);
    const terminalUpdates = this.terminalUpdates(given);
    const update = {
      ...(isRestart && FRESH),
      ...this.fieldsOf(given),
      sessionUpdate: 'tool_call_update',
    };
    return [...terminalUpdates, update];
  }

  /** In version 1 `null` leaves a field as it is, where in version 2 it would clear it. */
  fieldsOf(call: Acp.ToolCallUpdate): object {
    const meta = Object.entries(call._meta ?? {}).filter(
      ([key]) => !TERMINAL_META_KEYS.includes(key),
    );
    const fields = {
      ...call,
      content: call.content?.flatMap((item) => this.contentOf(item)),
      _meta: meta.length > 0 ? Object.fromEntries(meta) : undefined,
    };
    return Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null));
  }

  private contentOf(item: Acp.ToolCallContent): object[] {
    if (item.type === 'terminal') return this.terminals.has(item.terminalId) ? [item] : [];
    if (item.type !== 'diff') return [item];
    const { [KEPT_PATCH]: kept, ...meta } = item._meta ?? {};
    const diff = (kept as object | undefined) ?? {
      changes: [{ operation: item.oldText == null ? 'add' : 'modify', path: item.path }],
      patch: { format: 'git_patch', text: gitPatch(item) },
    };
    return [{ type: 'diff', ...diff, ...(Object.keys(meta).length > 0 && { _meta: meta }) }];
  }

  private terminalUpdates(call: Acp.ToolCallUpdate): object[] {
    const report = terminalReportIn(call);
    if (!report) return [];
    const { terminalId, output, exitStatus } = report;
    const isNew = !this.terminals.has(terminalId);
    this.terminals.add(terminalId);
    const data = Buffer.from(output).toString('base64');
    return [
      ...(isNew ? [{ sessionUpdate: 'terminal_update', terminalId }] : []),
      ...(data ? [{ sessionUpdate: 'terminal_output_chunk', terminalId, data }] : []),
      ...(exitStatus ? [{ sessionUpdate: 'terminal_update', terminalId, exitStatus }] : []),
    ];
  }
}
