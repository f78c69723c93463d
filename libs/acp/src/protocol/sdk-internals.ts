// Everything that reaches past the SDK's public API. The SDK is pinned to one version, and
// sdk-internals.spec.ts fails if these change.
import type * as Acp from '@agentclientprotocol/sdk';
import { agentApp, clientApp } from './sdk.js';

export interface Issue {
  code?: string;
  path: PropertyKey[];
  message: string;
  /** Of a union: each branch's issues. */
  errors?: Issue[][];
}

export interface Schema<T> {
  safeParse(
    value: unknown,
  ): { success: true; data: T } | { success: false; error: { issues: Issue[] } };
}

/** A client whose `onRequest` and `onNotification` give the method's validator. */
const probe = clientApp();
Object.assign(probe, {
  request: (spec: { params: unknown }) => spec.params,
  notification: (spec: { params: unknown }) => spec.params,
});
const unused = (): never => undefined as never;

/** The SDK's own validator for `session/update`, which it doesn't export. */
export const sessionNotificationSchema = probe.onNotification(
  'session/update',
  unused,
) as unknown as Schema<Acp.SessionNotification>;

type Parse = (value: unknown) => unknown;

function schemaOf(parse: Parse): Schema<unknown> {
  return {
    safeParse(value) {
      try {
        return { success: true, data: parse(value) };
      } catch (error) {
        return { success: false, error: error as { issues: Issue[] } };
      }
    },
  };
}

/** Its validators for the requests about files, terminals and permissions. */
export const clientRequestSchemas = new Map<string, Schema<unknown>>(
  (
    [
      'fs/read_text_file',
      'fs/write_text_file',
      'terminal/create',
      'terminal/output',
      'terminal/wait_for_exit',
      'terminal/kill',
      'terminal/release',
      'session/request_permission',
    ] as const
  ).map((method) => [method, schemaOf(probe.onRequest(method, unused) as unknown as Parse)]),
);

/** Its validators for an elicitation and its end. */
export const elicitationSchemas = {
  create: schemaOf(
    probe.onRequest('elicitation/create', unused) as unknown as Parse,
  ) as Schema<Acp.CreateElicitationRequest>,
  complete: probe.onNotification(
    'elicitation/complete',
    unused,
  ) as unknown as Schema<Acp.CompleteElicitationNotification>,
};

/** The SDK's validator for a prompt, which a steering request also has to fit. */
export function promptRequestSchema(): Schema<Acp.PromptRequest> {
  const agent = agentApp();
  Object.assign(agent, { request: (spec: { params: unknown }) => spec.params });
  return schemaOf(
    agent.onRequest('session/prompt', unused) as unknown as Parse,
  ) as Schema<Acp.PromptRequest>;
}

/** An object that is the same for every call on one connection, so that one app serves them all. */
export function connectionKey(context: Acp.AgentContext | Acp.ClientContext): object {
  return (context as unknown as { connectionContext: object }).connectionContext;
}
