import { checkToken, SettingError } from '#service';

/** An OpenAI-compatible endpoint. */
export abstract class ModelSettings {
  /** The base, under which `/chat/completions` is found. */
  abstract readonly url: URL;
  abstract readonly name: string;
  abstract readonly apiKey: string | undefined;
  /** How many characters of the conversation the model is given. */
  abstract readonly memory: number;
}

/** The model that the environment names, if any. */
export function readModelSettings(env: NodeJS.ProcessEnv): ModelSettings | undefined {
  const [address, name, apiKey, memory = '200000'] = [
    env.MODEL_URL,
    env.MODEL,
    env.MODEL_API_KEY,
    env.MODEL_MEMORY,
  ].map((value) => value?.trim() || undefined);
  if (!address && !name) {
    const unused = ['MODEL_API_KEY', 'MODEL_MEMORY'].find((variable) => env[variable]?.trim());
    // No error, since the shell may hold it for another program. Stdout may carry the protocol.
    if (unused)
      console.warn(`${unused} is set, but MODEL_URL and MODEL are not: prompts are echoed.`);
    return undefined;
  }
  if (!address) {
    throw new SettingError(
      'MODEL is set, so MODEL_URL must be its endpoint, such as https://api.openai.com/v1.',
    );
  }
  if (!name) throw new SettingError("MODEL_URL is set, so MODEL must be the model's name.");
  const url = URL.parse(address);
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw new SettingError('MODEL_URL must be an address, such as https://api.openai.com/v1.');
  }
  if (url.username || url.password) {
    throw new SettingError('MODEL_URL must hold no password. Put the key in MODEL_API_KEY.');
  }
  checkToken('MODEL_API_KEY', apiKey);
  if (!/^[1-9]\d*$/.test(memory)) {
    throw new SettingError(`MODEL_MEMORY must be a number of characters, and is "${memory}".`);
  }
  return { url, name, apiKey, memory: Number(memory) };
}
