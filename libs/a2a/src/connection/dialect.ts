import type { AgentCard } from '@a2a-js/sdk';
import type { CallInterceptor, Client, Transport } from '@a2a-js/sdk/client';
import { restoreAppend } from '../transport/legacy-append.js';
import type { Route } from './negotiation.js';
import type { Sdk } from '../transport/sdk.js';
import type { A2aInterceptor, OpenOptions } from '../transport/transport.js';

/** The chosen transport, speaking one version of the protocol. */
export interface Dialect {
  readonly version: string;
  /** One for each call, since the SDK's keeps an extended card, which is one user's own. */
  client(): Client;
  close(): void;
}

export async function openDialect(
  sdk: Sdk,
  card: AgentCard,
  { transport: { driver }, offer, url }: Route,
  version: string,
  options: OpenOptions,
): Promise<Dialect> {
  const supportedInterfaces = [{ ...offer, protocolVersion: version }];
  const transport = await driver.open(url, { ...card, supportedInterfaces }, options);
  const bare = transport.wire as Transport;
  const wire = offer.tenant ? new sdk.TenantTransportDecorator(bare, offer.tenant) : bare;
  const repairs = version === '0.3' ? [restoreAppend] : [];
  const interceptors = [...(driver.interceptors ?? []), ...repairs].map(toCallInterceptor);
  return {
    version,
    client: () => new sdk.Client(wire, card, { interceptors }),
    close: () => transport.close?.(),
  };
}

function toCallInterceptor(interceptor: A2aInterceptor): CallInterceptor {
  type Before = Parameters<NonNullable<A2aInterceptor['before']>>[0];
  type After = Parameters<NonNullable<A2aInterceptor['after']>>[0];
  return {
    async before(call) {
      await interceptor.before?.(call as Before, ((call.options ??= {}).serviceParameters ??= {}));
    },
    async after(call) {
      await interceptor.after?.(call as After);
    },
  };
}
