import type * as Server from '@modelcontextprotocol/server';
import type * as Ajv from '@modelcontextprotocol/server/validators/ajv';
import { peerError } from '#portable';

/** The optional peer's values. `loadSdk()` has to run before this folder's other files are imported. */
export let sdk: typeof Server & typeof Ajv;

export async function loadSdk(): Promise<void> {
  try {
    sdk = {
      ...(await import('@modelcontextprotocol/server')),
      ...(await import('@modelcontextprotocol/server/validators/ajv')),
    };
  } catch (error) {
    throw peerError('The tools option', '@modelcontextprotocol/server', error);
  }
}
