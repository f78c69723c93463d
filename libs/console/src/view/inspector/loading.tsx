import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import { RequestError } from 'nestjs-acp/browser';
import { describe } from '../../model/errors.js';

export interface Loading<T> {
  /** The latest result. It stays while the next is on its way. */
  value?: T;
  error?: unknown;
  reload(this: void): void;
}

/** Calls `load` now, and again when one of `inputs` changes. A late result of an earlier call is dropped. */
export function useLoading<T>(load: () => Promise<T> | undefined, inputs: unknown[]): Loading<T> {
  const [outcome, setOutcome] = useState<{ value?: T; error?: unknown }>({});
  const [reloads, setReloads] = useState(0);
  useLayoutEffect(() => {
    let isWanted = true;
    load()?.then(
      (value) => isWanted && setOutcome({ value }),
      (error: unknown) => isWanted && setOutcome({ error }),
    );
    return () => void (isWanted = false);
  }, [...inputs, reloads]);
  return { ...outcome, reload: () => setReloads((count) => count + 1) };
}

interface Props<T> {
  loading: Loading<T>;
  children: (value: T) => ComponentChildren;
}

export function Loaded<T>({ loading: { value, error }, children }: Props<T>): VNode {
  if (error) return <Failure error={error} />;
  return value === undefined ? <p class="empty">Loading…</p> : <>{children(value)}</>;
}

export function Failure({ error }: { error: unknown }): VNode {
  return (
    <p class="notice error" role="alert">
      {error instanceof RequestError ? error.message : describe(error)}
    </p>
  );
}
