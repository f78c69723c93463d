/** The stdio agent to host, and how. */
export abstract class HostingSettings {
  abstract readonly command: string;
  abstract readonly args: string[];
  /** The variables that it gets beside the basic ones. */
  abstract readonly env: Record<string, string>;
  /** The id of the auth method to use when it asks for one. */
  abstract readonly auth: string | undefined;
  /** The absolute path under which each user gets a folder. */
  abstract readonly workspace: string;
  abstract readonly maxProcesses: number;
  /** Milliseconds after which an unused process is stopped. */
  abstract readonly idleTimeout: number;
}
