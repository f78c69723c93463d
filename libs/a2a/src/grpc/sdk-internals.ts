import type { ChannelCredentials, Client, ClientOptions, ServiceError } from '@grpc/grpc-js';
import { messageOf } from '#portable';

const INTERNAL = 13;

/**
 * The SDK's gRPC transports keep their client in a private field, and offer neither channel options
 * nor a way to close it. This puts one of ours in its place.
 */
export function replaceClient(
  wire: object,
  target: string,
  credentials: ChannelCredentials,
  options: ClientOptions,
): Client {
  const holder = wire as { grpcClient: Client };
  const ServiceClient = holder.grpcClient.constructor as typeof Client;
  holder.grpcClient.close();
  holder.grpcClient = new ServiceClient(target, credentials, {
    ...options,
    // The SDK checks an answer inside its callback, where a throw would end the process.
    callInvocationTransformer: ({ callback, ...call }) => ({
      ...call,
      callback:
        callback &&
        ((error, value): void => {
          try {
            callback(error, value);
          } catch (cause) {
            callback({ code: INTERNAL, details: messageOf(cause) } as ServiceError);
          }
        }),
    }),
  });
  return holder.grpcClient;
}
