import type * as Acp from '@agentclientprotocol/sdk';
import { sumOfUsage, type TokenUsage } from '../../protocol/token-usage.js';
import { ENDING, ENDING_TEXT } from '../../protocol/tool-endings.js';
import { textItem, type ToolUpdate } from './updates.js';

/** Who reports a call, if the handler doesn't itself: `turn.tool()`, or the agent that has the turn. */
export type Reporter = 'tool' | 'delegate';

interface StoredTool {
  id: string;
  isStarted?: true;
  hasContent?: true;
  reporter?: Reporter;
}

interface OpenTool extends StoredTool {
  /** What it shows. Only the process that runs the turn knows that. */
  content?: Acp.ToolCallContent[];
  status?: Acp.ToolCallStatus | null;
}

/** A turn's progress as JSON. */
export interface ProgressRecord {
  tools: StoredTool[];
  usage?: TokenUsage;
}

/** What the running turn's end will need, should its handler not get there: its open calls and its tokens. */
export class TurnProgress {
  private readonly tools: Map<string, OpenTool>;
  private tokens: TokenUsage | undefined;

  constructor(record?: ProgressRecord) {
    this.tools = new Map(record?.tools.map((tool) => [tool.id, tool]));
    this.tokens = record?.usage;
  }

  get usage(): TokenUsage | undefined {
    return this.tokens;
  }

  isOpen(toolCallId: string): boolean {
    return this.tools.has(toolCallId);
  }

  contentOf(toolCallId: string): Acp.ToolCallContent[] | undefined {
    return this.tools.get(toolCallId)?.content;
  }

  /** Gives the sum so far. */
  addUsage(usage: TokenUsage): TokenUsage {
    return (this.tokens = sumOfUsage(this.tokens, usage));
  }

  /** Takes an update that was sent, and tells whether its call starts or otherwise changes the record. */
  track(update: ToolUpdate, reporter?: Reporter): 'started' | 'changed' | undefined {
    const { toolCallId: id, status, content } = update;
    if (status === 'completed' || status === 'failed')
      return this.tools.delete(id) ? 'changed' : undefined;
    const known = this.tools.get(id);
    if (!known && update.sessionUpdate !== 'tool_call') return undefined;
    const tool: OpenTool = { ...known, id, reporter: reporter ?? known?.reporter };
    tool.status = status ?? known?.status;
    if (content?.length) Object.assign(tool, { content, hasContent: true });
    // Some agents run a call without ever saying that it is in progress.
    const isWaiting = known ? status !== 'in_progress' : status === 'pending';
    if (!isWaiting || reporter === 'delegate') tool.isStarted = true;
    this.tools.set(id, tool);
    // A call may have gone back to waiting, for an approval.
    const goesOn = known?.status === 'pending' && status === 'in_progress';
    if (goesOn || (tool.isStarted && !known?.isStarted)) return 'started';
    return !known || tool.hasContent !== known.hasContent ? 'changed' : undefined;
  }

  /** The updates that end the open calls, or only those of one reporter. */
  endings(only?: Reporter): ToolUpdate[] {
    return [...this.tools.values()]
      .filter(({ reporter }) => !only || reporter === only)
      .map(endingUpdate);
  }

  toRecord(): ProgressRecord | undefined {
    if (this.tools.size === 0 && !this.tokens) return undefined;
    const tools = [...this.tools.values()].map(({ id, isStarted, hasContent, reporter }) => ({
      id,
      isStarted,
      hasContent,
      reporter,
    }));
    return { tools, usage: this.tokens };
  }
}

/** The update that ends a call as not run or, if it has started, with its outcome unknown. */
export function endingUpdate({ id, isStarted, hasContent, content }: OpenTool): ToolUpdate {
  const ending = isStarted ? 'unknown' : 'notRun';
  const text = ENDING_TEXT[ending];
  // An update replaces all of a call's content, so what we no longer have is left alone.
  const shown: Partial<ToolUpdate> =
    hasContent && !content
      ? { rawOutput: text }
      : { content: [...(content ?? []), textItem(text)] };
  const _meta = { [ENDING]: ending };
  return { ...shown, sessionUpdate: 'tool_call_update', toolCallId: id, status: 'failed', _meta };
}
