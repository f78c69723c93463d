// The SDK doesn't export its validators. They are found as in protocol/sdk-internals.ts.
import type * as V2 from '@agentclientprotocol/sdk/experimental/v2';
import { client } from '@agentclientprotocol/sdk/experimental/v2/unstable';
import { type Schema, validatorsOf } from '../../../protocol/sdk-internals.js';

const validators = validatorsOf(client());

export const updateSchema = validators.notification(
  'session/update',
) as Schema<V2.UpdateSessionNotification>;

export const permissionSchema = validators.request(
  'session/request_permission',
) as Schema<V2.RequestPermissionRequest>;
