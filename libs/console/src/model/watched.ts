import { signal } from '@preact/signals';

/** A value that is changed in place, where copying it for each change would cost too much. */
export class Watched<T> {
  private readonly box;

  constructor(value: T) {
    this.box = signal({ value });
  }

  /** A view that reads it is drawn again after `changed()`. */
  get value(): T {
    return this.box.value.value;
  }

  changed(): void {
    this.box.value = { ...this.box.peek() };
  }
}
