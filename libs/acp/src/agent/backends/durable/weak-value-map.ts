/** A map that keeps a value only for as long as something else does. */
export class WeakValueMap<Value extends object> {
  private readonly refs = new Map<string, WeakRef<Value>>();
  private readonly finalizer = new FinalizationRegistry<string>((key) => {
    if (!this.get(key)) this.refs.delete(key);
  });

  get(key: string): Value | undefined {
    return this.refs.get(key)?.deref();
  }

  set(key: string, value: Value): void {
    this.refs.set(key, new WeakRef(value));
    this.finalizer.register(value, key);
  }

  delete(key: string): void {
    this.refs.delete(key);
  }
}
