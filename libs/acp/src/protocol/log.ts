/** Where the framework-free layers report. Nest's `Logger` fits. */
export interface Log {
  warn(message: string): void;
  error(message: string, stack?: string): void;
}

/** The log outside a Nest app. Never stdout, which may carry the protocol. */
export const stderrLog: Log = {
  warn: (message) => console.error(`[nestjs-acp] ${message}`),
  error: (message, stack) => console.error(`[nestjs-acp] ${message}${stack ? `\n${stack}` : ''}`),
};

/** It never throws, since it runs where a failure is being handled. */
export function stackOf(error: unknown): string {
  try {
    return String((error instanceof Error && error.stack) || error);
  } catch {
    return 'A value was thrown that cannot be printed.';
  }
}
