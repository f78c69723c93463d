import type * as Ai from 'ai';
import { peerError, wrongPeerVersion } from '#portable';

export interface AiSdk {
  ai: typeof Ai;
  /** 7 stands for any later one too. */
  major: 6 | 7;
}

export async function loadAiSdk(): Promise<AiSdk> {
  let ai: typeof Ai;
  try {
    ai = await import('ai');
  } catch (error) {
    throw peerError('streamTurn()', 'ai@6', error);
  }
  if (!('ToolLoopAgent' in ai)) throw wrongPeerVersion('streamTurn()', 'ai@6');
  return { ai, major: 'isStepCount' in ai ? 7 : 6 };
}
