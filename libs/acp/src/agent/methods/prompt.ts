import type * as Acp from '@agentclientprotocol/sdk';
import type { MaybePromise } from '../../protocol/async.js';
import { CAPABILITY_OF_BLOCK } from '../../protocol/content.js';
import { invalidParams } from '../../protocol/errors.js';
import { nameLimit } from '../../protocol/limits.js';
import { telemetry } from '../../protocol/telemetry/telemetry.js';
import { TurnTrace } from '../../protocol/telemetry/turn-trace.js';
import type { Call } from '../connection/call.js';
import type { Invoke } from '../definition/definition.js';
import { overLimit } from '../failures.js';
import type { Outcome } from '../session/session.js';
import { responseOf, sendOutput } from '../turn/prompt-output.js';
import { AcpPermissionError } from '../turn/tool-call.js';
import { Turn } from '../turn/turn.js';
import { always, type Method } from './method.js';

type PromptCall = Call<Acp.PromptRequest>;

export const prompt: Method<Acp.PromptRequest> = {
  isServed: always,

  // The turn exists before anything is awaited, so that a cancel right behind the prompt finds it.
  prepare(call) {
    const session = call.connection.sessions.use(call.params.sessionId);
    checkContent(call);
    const { turn: previous } = session;
    if (previous && !previous.call.aborted && !previous.hasEnded)
      return session.joinTurn(call, previous);
    call.session = session;
    call.turn = new Turn(call, session);
    return previous?.answered;
  },

  skips: (call) => !call.turn || call.aborted !== undefined,

  async run(call, handler) {
    const turn = call.turn!;
    try {
      count(turn);
      const beginning = turn.session.beginTurn(turn);
      const earlier = beginning && (await beginning);
      return earlier ? answerOf(earlier) : await tracedWork(turn, handler!);
    } catch (error) {
      // Here, so that interceptors and filters don't see these as failures.
      if (turn.isCancelled) return { stopReason: 'cancelled' };
      if (error instanceof AcpPermissionError) return { stopReason: 'end_turn' };
      throw error;
    }
  },

  finish(call, result) {
    const { turn } = call;
    if (!turn) return answerOf(call.joined!);
    call.throwIfAborted();
    const { stopReason, usage, _meta } = responseOf(turn, result) as Acp.PromptResponse & {
      usage?: object;
    };
    return end(turn, { result: { stopReason, ...(usage && { usage }), ...(_meta && { _meta }) } });
  },

  fail({ turn }, error) {
    if (!turn || turn.hasEnded) throw error;
    return end(turn, turn.isCancelled ? { result: { stopReason: 'cancelled' } } : { error });
  },
};

function checkContent({ connection, params }: PromptCall): void {
  for (const { type } of params.prompt) {
    const needed = CAPABILITY_OF_BLOCK[type];
    if (needed && !connection.advertised!.capabilities.promptCapabilities?.[needed]) {
      throw invalidParams(`this agent does not take ${type} content`);
    }
  }
}

function count(turn: Turn): void {
  if (turn.countedFor) return;
  const { connection } = turn.call;
  const { turns, settings, stored } = connection.host;
  const owner = stored?.ownerOf(connection) ?? connection.owner ?? connection;
  if (turns.count(owner) >= settings.limits.turns) {
    throw overLimit(`Too many running turns: the limit is ${nameLimit(settings.limits, 'turns')}`);
  }
  turns.add((turn.countedFor = owner));
}

function tracedWork(turn: Turn, handler: Invoke): Promise<Acp.PromptResponse> {
  const otel = telemetry();
  if (!otel || turn.hasEnded) return work(turn, handler);
  const { connection, params } = turn.call;
  // An interceptor may run the handler again.
  turn.trace ??= new TurnTrace(otel, 'agent', connection.agent.name, params);
  return turn.trace.operation.run(() => work(turn, handler));
}

async function work(turn: Turn, handler: Invoke): Promise<Acp.PromptResponse> {
  turn.call.throwIfAborted();
  turn.session.quiet = false;
  turn.isWorking = true;
  try {
    const output = handler();
    const sent = sendOutput(turn, typeof output === 'string' ? output : await output);
    const response = sent instanceof Promise ? await sent : sent;
    turn.call.throwIfAborted();
    return response;
  } finally {
    turn.isWorking = false;
  }
}

function end(turn: Turn, outcome: Outcome): MaybePromise<Acp.PromptResponse> {
  const ending = turn.end(outcome);
  if (!ending) return answerOf(outcome);
  return ending.then(
    () => answerOf(outcome),
    // A store that fails now takes nothing from a cancel, and doesn't hide an earlier error.
    (error: unknown) =>
      turn.isCancelled || 'error' in outcome ? answerOf(outcome) : Promise.reject(error),
  );
}

export function answerOf(outcome: Outcome): Acp.PromptResponse {
  if ('error' in outcome) throw outcome.error;
  return outcome.result;
}
