import type * as Server from '@modelcontextprotocol/server';
import type * as Ajv from '@modelcontextprotocol/server/validators/ajv';
import { loadPeer } from '#portable';

/** The optional peer's values. `loadSdk()` has to run before this folder's other files are imported. */
export let sdk: typeof Server & typeof Ajv;

export async function loadSdk(): Promise<void> {
  // With a `catch`, a bundler accepts that the package may be missing.
  const rethrow = (error: Error): Promise<never> => Promise.reject(error);
  sdk = await loadPeer('The tools option', '@modelcontextprotocol/server', async () => ({
    ...(await import('@modelcontextprotocol/server').catch(rethrow)),
    ...(await import('@modelcontextprotocol/server/validators/ajv').catch(rethrow)),
  }));
}
