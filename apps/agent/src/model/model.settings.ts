import { SettingError } from '#service';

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
  if (!address && !name) return undefined;
  if (!name) throw new SettingError("MODEL_URL is set, so MODEL must be the model's name.");
  const url = URL.parse(address ?? '');
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw new SettingError('MODEL_URL must be an address, such as https://api.openai.com/v1.');
  }
  if (url.username || url.password) {
    throw new SettingError('MODEL_URL must hold no password. Put the key in MODEL_API_KEY.');
  }
  if (apiKey && !/^[!-~]+$/.test(apiKey)) {
    throw new SettingError('MODEL_API_KEY has a space or a character that no header can hold.');
  }
  if (!/^[1-9]\d*$/.test(memory)) {
    throw new SettingError(`MODEL_MEMORY must be a number of characters, and is "${memory}".`);
  }
  return { url, name, apiKey, memory: Number(memory) };
}
