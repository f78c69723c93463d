import { z } from 'zod';
import { describeIssues, invalidParams } from '../../protocol/errors.js';

/** An id that the application chooses for a session or a message. */
export const ownId = z
  .string()
  .regex(/^[^\p{Cc}\p{Cs}]{1,200}$/u, 'an id must have 1 to 200 characters, and no control ones');

/** The application's input, or else -32602. `name` is for a value that is no object with named fields. */
export function parsed<T>(schema: z.ZodType<T>, value: unknown, name?: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const problem = describeIssues(result.error.issues);
  throw invalidParams(name ? `${name}: ${problem}` : problem);
}
