import type * as Ai from 'ai';
import { loadPeer } from '#portable';

export interface AiSdk {
  ai: typeof Ai;
  /** 7 stands for any later one too. */
  major: 6 | 7;
}

export async function loadAiSdk(): Promise<AiSdk> {
  const ai = await loadPeer(
    'streamTurn()',
    'ai@6',
    () => import('ai'),
    (it) => 'ToolLoopAgent' in it,
  );
  return { ai, major: 'isStepCount' in ai ? 7 : 6 };
}
