import { z } from 'zod';
import { DEFAULT_LIMITS } from '../../protocol/limits.js';
import { storeProblem } from '../../sessions/check-store.js';

// zod's own number refuses Infinity.
const duration = z
  .custom((value) => typeof value === 'number' && value >= 0, 'Expected milliseconds, or Infinity')
  .optional();
const limit = z
  .custom(
    (value) => typeof value === 'number' && value > 0,
    'Expected a number above 0, or Infinity',
  )
  .optional();

export const optionalFunction = z
  .custom((value) => typeof value === 'function', 'Expected a function')
  .optional();

/** Checks `ServingOptions`. */
export const servingSchema = z.strictObject({
  ownerOf: optionalFunction,
  cancelGrace: duration,
  maxTurnDuration: limit,
  shutdownTimeout: duration,
  requestTimeout: limit,
  protocolVersions: z
    .array(z.literal([1, 2]))
    .min(1)
    .optional(),
  sessions: z
    .strictObject({
      store: z.custom((store) => !storeProblem(store), {
        error: ({ input }) => storeProblem(input),
      }),
      anonymous: z.boolean().optional(),
      findUser: optionalFunction,
      questionTimeout: limit,
      detachedTimeout: duration,
      maxBytes: limit,
      maxOwnerBytes: limit,
      retention: limit,
    })
    .optional(),
  limits: z
    .strictObject(Object.fromEntries(Object.keys(DEFAULT_LIMITS).map((key) => [key, limit])))
    .optional(),
});
