import type * as Acp from '@agentclientprotocol/sdk';
import { RequestError } from '../../protocol/sdk.js';
import type { Call } from '../connection/call.js';
import type { Invoke } from '../definition/definition.js';
import type { Settings } from '../session/settings.js';
import { visibleOptions } from '../session/updates.js';
import { always, type Method, pick, resultOf } from './method.js';
import { offerTo } from './opening.js';

type Result = Acp.SetSessionConfigOptionResponse;

function findSession(call: Call<{ sessionId: string }>, offered: keyof Settings): void {
  const { connection, method, params } = call;
  call.session = connection.sessions.use(params.sessionId);
  if (!call.session.settings[offered] && !connection.agent.handlers.has(method)) {
    throw RequestError.methodNotFound(method);
  }
}

/** The handler sees the client's choice, which nobody else does until it has agreed. */
function runWith(
  call: Call,
  handler: Invoke | undefined,
  choose: (settings: Settings) => Settings,
): unknown {
  call.preview = choose(call.session!.settings);
  return resultOf(call, handler);
}

/** Applies the choice to the settings as they are now: other calls may have changed them. */
async function commit(
  call: Call,
  settings: Settings,
  known: Acp.SessionUpdate['sessionUpdate'],
): Promise<void> {
  const session = call.session!;
  const before = session.settings;
  session.settings = settings;
  session.announce(before, known, call.connection);
  try {
    await session.save(call);
  } catch (error) {
    // The client is told that it failed, so it must not hold.
    if (session.settings === settings) {
      session.settings = before;
      session.announce(settings, known, call.connection);
    }
    throw error;
  }
}

export const setMode: Method<Acp.SetSessionModeRequest> = {
  isServed: always,
  prepare: (call) => findSession(call, 'modes'),
  run: (call, handler) =>
    runWith(call, handler, (settings) => settings.withMode(call.params.modeId)),

  async finish(call, result) {
    const answer = pick(result);
    if (call.preview) {
      await commit(
        call,
        call.session!.settings.withMode(call.params.modeId),
        'current_mode_update',
      );
    }
    return answer;
  },
};

function chooseValue(
  { params, connection }: Call<Acp.SetSessionConfigOptionRequest>,
  settings: Settings,
): Settings {
  const visible = visibleOptions(settings.configOptions ?? [], connection.capabilities);
  return settings.withValue(params.configId, params.value, visible);
}

export const setConfigOption: Method<Acp.SetSessionConfigOptionRequest> = {
  isServed: always,
  prepare: (call) => findSession(call, 'configOptions'),
  run: (call, handler) => runWith(call, handler, (settings) => chooseValue(call, settings)),

  async finish(call, result) {
    const { configOptions, ...rest } = pick<Result>(result, 'configOptions');
    const { settings } = call.session!;
    const chosen = call.preview && !configOptions ? chooseValue(call, settings) : settings;
    await commit(call, chosen.with({ configOptions }), 'config_option_update');
    return {
      configOptions: offerTo(call.connection, call.session!.settings).configOptions ?? [],
      ...rest,
    };
  },
};
