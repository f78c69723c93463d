import type { INestApplicationContext } from '@nestjs/common';
import { AgentServer } from '#internal';

/** The options of {@link restartTurns}. */
export interface RestartOptions {
  /** Cuts the running steps off, as a killed process would. Default: they may end, as in a deploy. */
  crash?: boolean;
}

/**
 * Does to an application's resumable turns what a restart would: each leaves its attempt, and its handler
 * is called again. Clients stay connected. It resolves when the old attempts have ended, so a step
 * that calls it for a deploy must not await it.
 */
export function restartTurns(
  app: INestApplicationContext,
  { crash = false }: RestartOptions = {},
): Promise<void> {
  return app.get(AgentServer, { strict: false }).host.leaveAttempts(crash);
}
