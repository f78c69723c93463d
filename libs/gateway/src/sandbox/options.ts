import { z } from 'zod';
import type { Network } from '../network/egress.js';
import { HOST_PATTERN } from '../network/hosts.js';

/** What a sandboxed agent may reach and use. Sizes are in bytes, and `Infinity` turns a limit off. */
export interface SandboxOptions {
  /** More files and folders that it may read. */
  readOnly?: readonly string[];
  /** Files and folders that it never sees, even inside a readable folder. Name a SQLite store here. */
  hidden?: readonly string[];
  /**
   * What it reaches, beside the upstreams of `keys`. Default: `true`.
   *
   * - `true`: public addresses, through a proxy.
   * - `{ allow }`: only these names, which may be internal, have a port or start with `*.`. `'*'` is
   *   every public address.
   * - `false`: nothing.
   * - `'host'`: all that this host does, its loopback included.
   */
  network?: boolean | 'host' | { allow: readonly string[] };
  /** The memory of all its processes, with its `/tmp`. Past it, they are stopped. Default: 4 GiB. */
  memory?: number;
  /** How many processes it may have, with eight times as many threads. Default: 512. */
  processes?: number;
  /** How much its `/tmp` may hold. Default: 1 GiB. */
  tmp?: number;
}

/** The options with their defaults, and with absolute paths. */
export interface SandboxSettings extends Required<Omit<SandboxOptions, 'network'>> {
  network: Network;
}

export const text = z.string().regex(/\S/, 'Expected some text');
const limit = (number: z.ZodNumber, message: string): z.ZodOptional<z.ZodType<number>> =>
  z.union([number, z.literal(Infinity)], message).optional();
export const count = limit(z.int().positive(), 'Expected a whole number');
export const duration = limit(z.number().nonnegative(), 'Expected a number of milliseconds');
const size = limit(z.number().positive(), 'Expected a number of bytes');
const host = z
  .string()
  .trim()
  .regex(HOST_PATTERN, 'Expected a host, such as git.example.com, *.example.com or db:5432');

export const sandboxSchema = z.strictObject({
  readOnly: z.array(text).optional(),
  hidden: z.array(text).optional(),
  network: z
    .union(
      [z.boolean(), z.literal('host'), z.strictObject({ allow: z.array(host) })],
      "Expected true, false, 'host' or { allow }",
    )
    .optional(),
  memory: size,
  processes: count,
  tmp: size,
});

export function sandboxSettings(
  { readOnly = [], hidden = [], network = true, memory, processes, tmp }: SandboxOptions,
  absolute: (path: string) => string,
): SandboxSettings {
  const given = typeof network === 'boolean' ? { allow: network ? ['*'] : [] } : network;
  return {
    readOnly: readOnly.map(absolute),
    hidden: hidden.map(absolute),
    network: given === 'host' ? given : given.allow.map((pattern) => pattern.trim()),
    memory: memory ?? 4 * 2 ** 30,
    processes: processes ?? 512,
    tmp: tmp ?? 2 ** 30,
  };
}
