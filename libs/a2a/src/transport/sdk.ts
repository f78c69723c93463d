import type { AgentCard } from '@a2a-js/sdk';
import { loadPeer } from '#portable';

export type Sdk = typeof import('@a2a-js/sdk') &
  typeof import('@a2a-js/sdk/client') &
  typeof import('@a2a-js/sdk/errors');

/** Lets the SDK's card resolver and transports speak A2A 0.3. */
export const legacyCompat = { enabled: true };

/** Whether the one interface on the card that a transport is opened with speaks A2A 0.3. */
export function isLegacy(card: AgentCard): boolean {
  return card.supportedInterfaces[0]?.protocolVersion === '0.3';
}

/** The SDK is an optional peer, so only its types may be imported statically. */
export function loadSdk(): Promise<Sdk> {
  return loadPeer('The A2A client', '@a2a-js/sdk', async () => ({
    ...(await import('@a2a-js/sdk')),
    ...(await import('@a2a-js/sdk/client')),
    ...(await import('@a2a-js/sdk/errors')),
  }));
}
