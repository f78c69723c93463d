import type * as Client from '@modelcontextprotocol/client';
import { loadPeer } from '#portable';

/** The optional peer's values. `loadSdk()` has to run before this folder's other files are imported. */
export let sdk: typeof Client;

export async function loadSdk(): Promise<void> {
  sdk = await loadPeer('The mcp option', '@modelcontextprotocol/client', () =>
    // With a `catch`, a bundler accepts that the package may be missing.
    import('@modelcontextprotocol/client').catch((error: Error) => Promise.reject(error)),
  );
}
