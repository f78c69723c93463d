import type { StandardSchemaWithJSON } from '@modelcontextprotocol/server';
import { describeIssues, type MaybePromise, messageOf } from '#portable';
import { sdk } from './sdk.js';

/** A tool's input: as agents are told of it, and as it is checked. */
export interface InputSchema {
  json: Record<string, unknown>;
  check(input: unknown): Promise<{ value: unknown } | { problem: string }>;
}

/** What the AI SDK's `jsonSchema()` and `zodSchema()` give. */
interface AiSchema {
  jsonSchema: MaybePromise<Record<string, unknown>>;
  validate?(
    this: void,
    input: unknown,
  ): MaybePromise<{ success: boolean; value?: unknown; error?: unknown }>;
}

const AI_SCHEMA = Symbol.for('vercel.ai.schema');

export async function inputSchemaOf(given: object = {}): Promise<InputSchema> {
  // The AI SDK's lazy schemas are functions, as ArkType's are.
  const schema =
    typeof given === 'function' && !('~standard' in given) ? (given() as object) : given;
  if ('~standard' in schema) return fromStandard(schema as StandardSchemaWithJSON);
  if (!(AI_SCHEMA in schema)) return fromJson(schema as Record<string, unknown>);
  const { jsonSchema, validate } = schema as unknown as AiSchema;
  if (!validate) return fromJson(await jsonSchema);
  return {
    json: await jsonSchema,
    async check(input) {
      const { success, value, error } = await validate(input);
      return success ? { value } : { problem: messageOf(error) };
    },
  };
}

function fromJson(json: Record<string, unknown>): InputSchema {
  if (Object.values(json).some((field) => '~standard' in Object(field))) {
    throw new Error('it holds schemas and is none itself. Wrap it in z.object()');
  }
  // The default validator would keep every schema for the life of the process.
  return fromStandard(sdk.fromJsonSchema(json, new sdk.AjvJsonSchemaValidator()));
}

function fromStandard({ '~standard': standard }: StandardSchemaWithJSON): InputSchema {
  if (!standard.jsonSchema) {
    throw new Error(
      "it can't describe itself as JSON Schema. Use Zod 4.2 or later, or a JSON Schema",
    );
  }
  return {
    json: standard.jsonSchema.input({ target: 'draft-2020-12' }),
    async check(input) {
      const result = await standard.validate(input);
      return result.issues ? { problem: describeIssues(result.issues) } : result;
    },
  };
}
