import type { Invoke } from '../../agent/definition/definition.js';
import type { AcpExecutionContext } from './acp-execution-context.js';
import type { Param, Route } from './route.js';

/** Stands in for the request where no parameter takes it, so that pipes see the prompt all the same. */
const WHOLE_REQUEST: Param = {
  extract: (context) => context.getParams(),
  metadata: { type: 'body' },
  pipes: [],
  holds: 'request',
};

/** The route's handler, called with its arguments after their pipes. */
export function handlerOf(
  route: Route,
  instance: object,
  context: AcpExecutionContext,
): Invoke | undefined {
  const { call, params } = route;
  if (!call) return undefined;
  if (isPlain(route)) {
    return () =>
      call(
        instance,
        params.map((param) => param.extract(context)),
      );
  }

  const pipedAhead = new Map<Param, unknown>();
  const pipe = async (param: Param, onPiped?: (value: unknown) => void): Promise<unknown> => {
    if (pipedAhead.has(param)) return pipedAhead.get(param);
    let value: unknown = await param.extract(context);
    if (!param.metadata) return value;
    for (const pipe of [...route.pipes, ...param.pipes]) {
      value = await pipe.transform(value, param.metadata);
      onPiped?.(value);
    }
    return value;
  };
  const pipeAll = (): Promise<unknown[]> => Promise.all(params.map((param) => pipe(param)));

  const handler: Invoke = async () => call(instance, await pipeAll());
  handler.pipePrompt = async (onPiped, runsAll) => {
    const holders = params.filter(({ holds }) => holds);
    for (const param of holders.length > 0 ? holders : [WHOLE_REQUEST]) {
      const report = (value: unknown): void => onPiped(value, param.holds === 'request');
      pipedAhead.set(param, await pipe(param, report));
    }
    if (runsAll) await pipeAll();
  };
  handler.skipPromptPipes = (isReshaped) => {
    for (const param of params) {
      if (param.holds === 'request' || (param.holds && !isReshaped))
        pipedAhead.set(param, param.extract(context));
    }
  };
  return handler;
}

/** Whether no argument needs a pipe, or has to be awaited. */
function isPlain({ pipes, params }: Route): boolean {
  return (
    pipes.length === 0 &&
    params.every((param) => param.pipes.length === 0 && param.metadata?.type !== 'custom')
  );
}
