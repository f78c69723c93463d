import { randomUUID } from 'node:crypto';
import type { CallToolResult, Tool } from '@modelcontextprotocol/server';
import type { AcpTool } from 'nestjs-acp';
import { type LendOptions, publicError } from '#internal';
import { type MaybePromise, messageOf, untilAborted } from '#portable';
import { type InputSchema, inputSchemaOf } from './input-schema.js';
import { failure, type ModelOutput, resultOf, resultOfModelOutput } from './tool-result.js';

/** What MCP allows, less the dot, which models' APIs refuse. */
const TOOL_NAME = /^[\w-]{1,64}$/;

/** With what only a tool of the AI SDK has. */
interface Definition extends AcpTool {
  toModelOutput?(call: {
    toolCallId: string;
    input: unknown;
    output: unknown;
  }): MaybePromise<ModelOutput>;
}

/** One function of the app's, as an MCP tool. */
export class LentTool {
  private constructor(
    readonly listing: Tool,
    private readonly definition: Definition,
    private readonly schema: InputSchema,
  ) {}

  /** Throws a `TypeError` that names the tool and what is wrong with it. */
  static async from(name: string, definition: AcpTool): Promise<LentTool> {
    const refuse = (problem: string): never => {
      throw new TypeError(`The tool ${JSON.stringify(name)} can't be lent: ${problem}.`);
    };
    if (!TOOL_NAME.test(name)) refuse('a name is 1 to 64 letters, digits, "_" and "-"');
    if (typeof definition?.execute !== 'function') refuse('it has no execute function');
    const schema = await inputSchemaOf(definition.inputSchema).catch((error: unknown) =>
      refuse(`its inputSchema is unusable, since ${messageOf(error)}`),
    );
    if ((schema.json.type ?? 'object') !== 'object') refuse('its inputSchema must be of an object');
    const { title, description: text } = definition;
    const description = (typeof text === 'function' ? text({}) : text) as string | undefined;
    const inputSchema = { properties: {}, ...schema.json, type: 'object' as const };
    return new LentTool({ name, title, description, inputSchema }, definition, schema);
  }

  /** Every failure is a result, which the agent's model can act on. */
  async call(input: unknown, signal: AbortSignal, options: LendOptions): Promise<CallToolResult> {
    try {
      return await untilAborted(this.run(input, signal, options), signal);
    } catch (error) {
      if (signal.aborted) return failure('The call was cancelled.');
      const known = publicError(error);
      if (!known) options.report(error);
      return failure(known?.message ?? 'Internal error');
    }
  }

  private async run(
    given: unknown,
    abortSignal: AbortSignal,
    { askPermission }: LendOptions,
  ): Promise<CallToolResult> {
    const checked = await this.schema.check(given);
    if ('problem' in checked) return failure(`The input is invalid. ${checked.problem}`);
    const { definition } = this;
    const { value: input } = checked;
    const toolCallId = randomUUID();
    const call = { toolCallId, abortSignal, messages: [] };

    const { needsApproval } = definition;
    if (typeof needsApproval === 'function' ? await needsApproval(input, call) : needsApproval) {
      const title = this.listing.title ?? this.listing.name;
      const isAllowed = await askPermission({ toolCallId, title, rawInput: given }, abortSignal);
      if (!isAllowed) return failure('The user did not allow this.');
    }
    abortSignal.throwIfAborted();
    const output = await finalValue(await definition.execute!(input, call), abortSignal);
    if (!definition.toModelOutput) return resultOf(output);
    return resultOfModelOutput(await definition.toModelOutput({ toolCallId, input, output }));
  }
}

/** A tool of the AI SDK may yield results as it goes. The last one counts. */
async function finalValue(result: unknown, signal: AbortSignal): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(result))) return result;
  let last: unknown;
  for await (last of result as AsyncIterable<unknown>) signal.throwIfAborted();
  return last;
}
