import type * as Client from '@modelcontextprotocol/client';
import { peerError } from '#portable';

/** The optional peer's values. `loadSdk()` has to run before this folder's other files are imported. */
export let sdk: typeof Client;

export async function loadSdk(): Promise<void> {
  try {
    sdk = await import('@modelcontextprotocol/client');
  } catch (error) {
    throw peerError('The mcp option', '@modelcontextprotocol/client', error);
  }
}
