import type { A2ARequestHandler } from '@a2a-js/sdk/server';
import { ErrorCode, isObject } from '#portable';
import type { JsonObject } from '../../json.js';
import type { ServerSdk } from '../tasks/sdk.js';
import { protocolError } from './errors.js';
import type { RpcCall } from './requests.js';

type Answer = { result?: unknown; error?: { code: number; message: string } };

/**
 * Has the SDK read a call of either version, run it, and write its result or its stream of results.
 * It rejects with what the handler threw, which the SDK would have sent unmasked.
 */
export async function dispatch(
  sdk: ServerSdk,
  handler: A2ARequestHandler,
  call: RpcCall,
  version: string,
): Promise<{ result: unknown } | AsyncIterable<Answer>> {
  let running: unknown;
  const watched = new Proxy(handler, {
    get: (target, name: keyof A2ARequestHandler) => (params: never, context: never) =>
      (running = target[name](params, context)),
  });
  const Transport =
    version === '0.3' ? sdk.LegacyJsonRpcTransportHandler : sdk.JsonRpcTransportHandler;
  const context = new sdk.ServerCallContext({ requestedVersion: version });
  const answer = (await new Transport(watched).handle(
    version === '0.3' ? blockingByDefault(call) : { ...call },
    context,
  )) as Answer | AsyncIterable<Answer>;
  if (Symbol.asyncIterator in answer) return version === '0.3' ? markingFinal(answer) : answer;
  if (!answer.error) return { result: answer.result };
  await running;
  const { code, message } = answer.error;
  if (code === ErrorCode.methodNotFound) {
    const hint = version === '0.3' ? ' For A2A 1.0, send the header "A2A-Version: 1.0".' : '';
    throw protocolError(sdk, code, `A2A ${version} has no such method.${hint}`);
  }
  // The SDK's readers throw a TypeError for a field of the wrong shape.
  throw protocolError(sdk, code === ErrorCode.internal ? ErrorCode.invalidParams : code, message);
}

/** The SDK takes a `configuration` without `blocking` for a wish to return at once. */
function blockingByDefault({ params, ...call }: RpcCall): JsonObject {
  const { configuration } = params;
  if (!isObject(configuration)) return { ...call, params };
  const blocking = configuration.blocking ?? true;
  return { ...call, params: { ...params, configuration: { ...configuration, blocking } } };
}

/** A stream ends at a question too, and 0.3 clients wait for `final`, which the SDK doesn't set there. */
async function* markingFinal(answers: AsyncIterable<Answer>): AsyncGenerator<Answer> {
  for await (const answer of answers) {
    const event = answer.result as { kind: string; status?: { state: string } };
    const isFinal = event.kind === 'status-update' && event.status?.state === 'input-required';
    yield isFinal ? { result: { ...event, final: true } } : answer;
  }
}
