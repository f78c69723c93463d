import type * as Acp from '@agentclientprotocol/sdk';
import { AcpCapabilityError } from '../../protocol/errors.js';

/** What the client advertised. */
export interface NegotiatedCapabilities {
  readonly readTextFile: boolean;
  readonly writeTextFile: boolean;
  readonly terminal: boolean;
  readonly elicitationForm: boolean;
  readonly elicitationUrl: boolean;
  readonly terminalAuth: boolean;
  readonly booleanConfigOptions: boolean;
  readonly notices: boolean;
  readonly compaction: boolean;
  readonly planUpdates: boolean;
  readonly subagents: boolean;
  /** @experimental Unstable in the protocol. */
  readonly promptSuggestions: boolean;
  /** @experimental Unstable in the protocol. */
  readonly cursors: boolean;
  /** The capabilities' `_meta`, where clients advertise extensions. */
  readonly meta: Readonly<Record<string, unknown>>;
}

export type Capability = Exclude<keyof NegotiatedCapabilities, 'meta'>;

const PATHS: Record<Capability, string> = {
  readTextFile: 'fs.readTextFile',
  writeTextFile: 'fs.writeTextFile',
  terminal: 'terminal',
  elicitationForm: 'elicitation.form',
  elicitationUrl: 'elicitation.url',
  terminalAuth: 'auth.terminal',
  booleanConfigOptions: 'session.configOptions.boolean',
  notices: 'session.notices',
  compaction: 'session.compaction',
  planUpdates: 'plan',
  subagents: 'subagents',
  promptSuggestions: 'session.promptSuggestions',
  cursors: 'session.cursors',
};

const NO_META = Object.freeze({});

export function negotiate(sent: Acp.ClientCapabilities = {}): NegotiatedCapabilities {
  const at = (path: string): unknown =>
    path.split('.').reduce<unknown>((node, key) => node && Reflect.get(node, key), sent);
  const flags = Object.entries(PATHS).map(([name, path]) => [name, Boolean(at(path))]);
  return Object.fromEntries([...flags, ['meta', sent._meta ?? NO_META]]) as NegotiatedCapabilities;
}

export const NO_CAPABILITIES = negotiate();

/** The capability that a message to the client needs, if any. */
export function capabilityFor(method: string, params: unknown): Capability | undefined {
  if (method === 'fs/read_text_file') return 'readTextFile';
  if (method === 'fs/write_text_file') return 'writeTextFile';
  if (method.startsWith('terminal/')) return 'terminal';
  if (method === 'elicitation/complete') return 'elicitationUrl';
  if (method !== 'elicitation/create') return undefined;
  return (params as { mode: string }).mode === 'url' ? 'elicitationUrl' : 'elicitationForm';
}

export function missingCapability(capability: Capability): AcpCapabilityError {
  return new AcpCapabilityError(PATHS[capability], 'client');
}
