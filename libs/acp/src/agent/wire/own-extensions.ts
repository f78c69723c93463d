import type * as Acp from '@agentclientprotocol/sdk';
import type { Caller } from '../methods/caller.js';
import { either } from '../methods/initialize.js';
import { steers } from './steering.js';

/** Adds steering and our own extensions to an `initialize` answer. Only the strings in `offered` count. */
export function withExtensions(
  caller: Caller,
  response: Acp.InitializeResponse,
  offered: readonly unknown[],
): Acp.InitializeResponse {
  const keys = offered.filter((key) => typeof key === 'string');
  const _meta = Object.fromEntries(keys.map((key) => [key, {}]));
  return {
    ...response,
    ...(keys.length > 0 && { agentCapabilities: either(response.agentCapabilities, { _meta }) }),
    ...(steers(caller) && { _meta: { ...response._meta, steering: { supported: true } } }),
  };
}
