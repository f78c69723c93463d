import type * as Acp from '@agentclientprotocol/sdk';
import { invalidParams } from '../../protocol/errors.js';
import { RequestError } from '../../protocol/sdk.js';
import type { Settings } from '../core/settings.js';
import type { Invoke } from '../definition/definition.js';
import type { Call } from './call.js';
import { always, type Method, pick, resultOf } from './method.js';

type Result = Acp.SetSessionConfigOptionResponse;
type ModeCall = Call<Acp.SetSessionModeRequest>;
type OptionCall = Call<Acp.SetSessionConfigOptionRequest>;

async function findSession(call: Call<{ sessionId: string }>): Promise<Settings> {
  const session = call.use(call.caller.use(call.params.sessionId).session);
  await call.edit();
  return session.settings;
}

function checkOffered({ caller, method }: Call, offered: unknown): void {
  if (!offered && !caller.agent.handlers.has(method)) throw RequestError.methodNotFound(method);
}

/** The handler sees the client's choice, which nobody else does until it has agreed. */
function runWith(
  call: Call,
  handler: Invoke | undefined,
  choose: (settings: Settings) => Settings,
): unknown {
  call.propose({ settings: choose(call.session.settings) });
  return resultOf(call, handler);
}

/** Applies the choice to the settings as they are now: other calls may have changed them. */
async function commit(
  call: Call,
  settings: Settings,
  known: Acp.SessionUpdate['sessionUpdate'],
): Promise<void> {
  const { session, caller } = call;
  const before = session.settings;
  session.choose(settings, caller, known);
  try {
    await call.save();
  } catch (error) {
    // The client is told that it failed, so it must not hold.
    if (session.settings === settings) session.choose(before, caller, known);
    throw error;
  }
}

async function commitMode(
  call: ModeCall,
  known: Acp.SessionUpdate['sessionUpdate'],
): Promise<void> {
  if (!call.has('proposed')) return;
  await commit(call, call.session.settings.withMode(call.params.modeId), known);
}

export const setMode: Method<Acp.SetSessionModeRequest> = {
  isServed: always,
  prepare: async (call) => checkOffered(call, (await findSession(call)).modes),
  run: (call, handler) =>
    runWith(call, handler, (settings) => settings.withMode(call.params.modeId)),

  async finish(call, result) {
    const answer = pick(result);
    await commitMode(call, 'current_mode_update');
    return answer;
  },
};

function chooseValue({ params, caller }: OptionCall, settings: Settings): Settings {
  return settings.withValue(params.configId, params.value, caller.capabilities);
}

/** A choice in the select that stands for the modes is, to guards and handlers, `session/set_mode`. */
function asModeCall(call: Call): ModeCall | undefined {
  return call.method === 'session/set_mode' ? (call as ModeCall) : undefined;
}

export const setConfigOption = {
  isServed: always,

  async prepare(call) {
    const { configOptions, modeSelect } = await findSession(call);
    const { sessionId, configId, value: modeId, _meta } = call.params;
    if (configId !== modeSelect?.id) return checkOffered(call, configOptions);
    if (typeof modeId !== 'string') throw invalidParams('the value of a mode must be a string');
    call.becomes({ sessionId, modeId, ...(_meta && { _meta }) }, 'session/set_mode');
  },

  run(call, handler) {
    const modeCall = asModeCall(call);
    if (modeCall) return setMode.run(modeCall, handler);
    return runWith(call, handler, (settings) => chooseValue(call, settings));
  },

  async finish(call, result) {
    const { configOptions, ...rest } = pick<Result>(result, 'configOptions');
    const { session } = call;
    const modeCall = asModeCall(call);
    if (modeCall) await commitMode(modeCall, 'config_option_update');
    else {
      const chosen =
        call.has('proposed') && !configOptions
          ? chooseValue(call, session.settings)
          : session.settings;
      await commit(call, chosen.with({ configOptions }), 'config_option_update');
    }
    return { configOptions: session.settings.optionsWithModes(call.caller.capabilities), ...rest };
  },
} satisfies Method<Acp.SetSessionConfigOptionRequest>;
