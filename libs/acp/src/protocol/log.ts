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

export function stackOf(error: unknown): string {
  return (error instanceof Error && error.stack) || String(error);
}
