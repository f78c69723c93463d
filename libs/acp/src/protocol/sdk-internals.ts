// Everything that reaches past the SDK's public API. The SDK is pinned to one version, and
// sdk-internals.spec.ts fails if these change.
import type * as Acp from '@agentclientprotocol/sdk';
import { clientApp } from './sdk.js';

interface Schema<T> {
  safeParse(
    value: unknown,
  ):
    | { success: true; data: T }
    | { success: false; error: { issues: { path: PropertyKey[]; message: string }[] } };
}

function captureSchema<T>(method: 'session/update'): Schema<T> {
  const probe = clientApp();
  Object.assign(probe, { notification: (spec: { params: Schema<T> }) => spec.params });
  return probe.onNotification(method, () => undefined) as unknown as Schema<T>;
}

/** The SDK's own validator for `session/update`, which it doesn't export. */
export const sessionNotificationSchema = captureSchema<Acp.SessionNotification>('session/update');

/** An object that is the same for every call on one connection, so that one app serves them all. */
export function connectionKey(context: Acp.AgentContext | Acp.ClientContext): object {
  return (context as unknown as { connectionContext: object }).connectionContext;
}
