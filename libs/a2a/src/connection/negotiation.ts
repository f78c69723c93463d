import type { AgentCard, AgentInterface } from '@a2a-js/sdk';
import { addressOf } from '../card/address.js';
import { A2aNegotiationError, describe } from '../errors.js';
import { hasSecret } from '../message.js';
import type { A2aClientOptions } from '../options.js';
import type { DrivenTransport } from '../transport/transport.js';
import { distrust, type Trust } from '../transport/trust.js';

/** The way to the agent that negotiation chose. */
export interface Route {
  transport: DrivenTransport;
  offer: AgentInterface;
  url: URL;
  /** Whether credentials may go there. */
  isTrusted: boolean;
}

/** @param cardUrl Where the card came from, unless the user passed it in. */
export function negotiate(
  card: AgentCard,
  cardUrl: URL | undefined,
  options: A2aClientOptions,
  trust: Trust,
): Route {
  const { clientConfig } = options;
  const transports = (options.transports ?? []) as readonly DrivenTransport[];
  const ours: string[] = transports.map(({ name }) => name);
  const theirs = [...new Set(card.supportedInterfaces.map(bindingOf))];
  const obstacles = new Set<string>();

  for (const name of clientConfig?.useClientPreference ? ours : theirs) {
    const transport = transports[ours.indexOf(name)];
    if (!transport) continue;
    const { driver } = transport;
    const hasCredentials = driver.hasCredentials || hasSecret(clientConfig?.pushNotificationConfig);
    for (const offer of offersOf(card, name)) {
      try {
        const protocolVersion = wireVersion(offer);
        if (!protocolVersion) throw new Error(`it speaks A2A ${offer.protocolVersion}.`);
        const url =
          cardUrl && name !== 'GRPC'
            ? addressOf(offer.url, cardUrl, trust)
            : driver.locate(offer.url, cardUrl);
        const isTrusted = !cardUrl || trust.allows(url, cardUrl, name === 'GRPC');
        if (hasCredentials && !isTrusted) throw new Error(`it is another host. ${distrust(url)}`);
        return { transport, offer: { ...offer, protocolVersion }, url, isTrusted };
      } catch (error) {
        obstacles.add(`${name} at "${offer.url}" was passed over: ${describe(error)}`);
      }
    }
  }
  const advice = 'Give the client one of these with withTransport(), or in `transports`.';
  throw new A2aNegotiationError(ours, theirs, [...obstacles].join(' ') || advice);
}

function bindingOf(offer: AgentInterface): string {
  return offer.protocolBinding.trim().toUpperCase();
}

/** One transport's interfaces, those of the current protocol first. */
function offersOf(card: AgentCard, name: string): AgentInterface[] {
  const age = (offer: AgentInterface): number => (wireVersion(offer) === '1.0' ? 0 : 1);
  return card.supportedInterfaces
    .filter((offer) => bindingOf(offer) === name)
    .sort((a, b) => age(a) - age(b));
}

/**
 * The SDK would speak 1.0 to an agent that says 0.2, whose calls are those of 0.3. Only a 1.0 card
 * can have an interface with no version.
 */
function wireVersion({ protocolVersion }: AgentInterface): string | undefined {
  return ['0.3', '1.0'][Number.parseInt(protocolVersion.replace(/^\s*v/i, '') || '1', 10)];
}
