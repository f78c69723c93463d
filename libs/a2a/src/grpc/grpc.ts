// prettier-ignore
/** @ts-ignore An optional peer, as in sdk-types.ts. */
import type { ChannelCredentials, ChannelOptions, InterceptingCall, Interceptor } from '@grpc/grpc-js';
import { loadPeer } from '#portable';
import { markAppend } from '../transport/legacy-append.js';
import { isLegacy, legacyCompat } from '../transport/sdk.js';
import {
  type A2aTransport,
  type A2aTransportOptions,
  type DrivenTransport,
  hasCredentials,
} from '../transport/transport.js';
import { portOf } from '../transport/trust.js';
import { checkKeys } from '../option-keys.js';
import { locate } from './address.js';
import { replaceClient } from './sdk-internals.js';

const CHANNEL_DEFAULTS: ChannelOptions = {
  'grpc.max_receive_message_length': 32 * 1024 * 1024,
  // The shared pool would keep the socket open after `close()`.
  'grpc.use_local_subchannel_pool': 1,
};

/** The options of `grpc()`. */
export interface A2aGrpcOptions extends A2aTransportOptions {
  /**
   * The channel's credentials. Default: TLS, except for an `http://` address, and for a `host:port`
   * that is on loopback or on a card that came over `http://`.
   */
  credentials?: ChannelCredentials;
  /** Options of `@grpc/grpc-js`, such as keep-alives. Answers may be 32 MiB by default. */
  channelOptions?: ChannelOptions;
}

/** The gRPC transport. It needs `@grpc/grpc-js` and `@bufbuild/protobuf`. */
export function grpc(options: A2aGrpcOptions = {}): A2aTransport {
  checkKeys('grpc()', options, ['headers', 'interceptors', 'credentials', 'channelOptions']);
  const transport: DrivenTransport = {
    name: 'GRPC',
    driver: {
      ...options,
      hasCredentials: hasCredentials(options) || options.credentials !== undefined,
      locate(address, cardUrl) {
        const url = locate(address, cardUrl);
        if (!options.credentials) return url;
        // Trust depends on whether the channel really has TLS.
        const scheme = options.credentials._isSecure() ? 'https' : 'http';
        return new URL(`${scheme}://${url.hostname}:${portOf(url)}`);
      },
      async open(url, card) {
        const [{ credentials: make, InterceptingCall }, { GrpcTransportFactory }] = await loadPeer(
          'The gRPC transport',
          '@grpc/grpc-js @bufbuild/protobuf',
          () => Promise.all([import('@grpc/grpc-js'), import('@a2a-js/sdk/client/grpc')]),
        );
        // Without the scheme, a host named `unix` would be read as one.
        const target = `dns:${url.hostname}:${portOf(url)}`;
        const credentials =
          options.credentials ??
          (url.protocol === 'https:' ? make.createSsl() : make.createInsecure());
        const wire = await new GrpcTransportFactory({ legacyCompat }).create(target, card);
        const interceptors = isLegacy(card) ? [markingInterceptor(InterceptingCall)] : [];
        const channelOptions = { ...CHANNEL_DEFAULTS, ...options.channelOptions, interceptors };
        const client = replaceClient(wire, target, credentials, channelOptions);
        return { wire, close: () => client.close() };
      },
    },
  };
  return transport;
}

function markingInterceptor(Call: typeof InterceptingCall): Interceptor {
  return (options, nextCall) =>
    new Call(nextCall(options), {
      start: (metadata, _, next) =>
        next(metadata, {
          onReceiveMessage(message: { payload?: { $case: string; value: object } } | null, pass) {
            if (message?.payload?.$case === 'artifactUpdate') markAppend(message.payload.value);
            pass(message);
          },
        }),
    });
}
