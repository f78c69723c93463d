import { z } from 'zod';
import { DEFAULT_LIMITS } from '../../protocol/limits.js';

const STORE_METHODS = ['create', 'get', 'list', 'delete', 'prune', 'acquire', 'write', 'read'];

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
      store: z.custom(
        (store) => STORE_METHODS.every((name) => name in Object(store)),
        'Expected a session store, such as memoryStore()',
      ),
      anonymous: z.boolean().optional(),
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
