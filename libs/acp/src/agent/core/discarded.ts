import { setTimeout } from 'node:timers/promises';

let pause: Promise<void> | undefined;

/** What a send that goes nowhere gives. It is slow, so that a loop of them can't hold the process. */
export function discarded(): Promise<void> {
  return (pause ??= setTimeout(10).then(() => (pause = undefined)));
}
