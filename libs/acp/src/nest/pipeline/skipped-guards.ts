import type { CanActivate, Type } from '@nestjs/common';

/** The guards that don't run on a test client's connection: all, or those of these classes. */
export type SkippedGuards = boolean | readonly Type<CanActivate>[];

const byRequest = new WeakMap<object, SkippedGuards>();

/** `request` is the stand-in of an in-memory connection, which nothing on the network can be. */
export function skipGuardsOn(request: object, skipped: SkippedGuards): void {
  byRequest.set(request, skipped);
}

export function guardsToRun(
  guards: readonly CanActivate[],
  request: object,
): readonly CanActivate[] {
  const skipped = byRequest.get(request);
  if (!skipped) return guards;
  return guards.filter((guard) => skipped !== true && !skipped.some((it) => guard instanceof it));
}
