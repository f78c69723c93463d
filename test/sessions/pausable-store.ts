import { gate } from '../support/app.js';

/** One replica's handle on a shared store. While it is paused, none of its calls reach the store. */
export function pausable(store) {
  const leases = new Map();
  let paused;
  const wrap = (target) =>
    new Proxy(target, {
      get(_, name) {
        const member = target[name];
        if (name === 'relay') return member && wrap(member);
        if (typeof member !== 'function') return member;
        if (name === 'listen')
          return (listener) => target.listen((topic) => paused ?? listener(topic));
        return async (...args) => {
          while (paused) await paused;
          await handle.before?.(name, ...args);
          const result = await member.apply(target, args);
          if (name === 'acquire' && result) {
            leases.set(args[0].id, [{ ...args[0] }, { holder: args[1], epoch: result.epoch }]);
          }
          return result;
        };
      },
    });
  const handle = {
    store: wrap(store),
    /** Runs before each call, and can hold it up. */
    before: undefined,
    get isPaused() {
      return paused !== undefined;
    },
    pause: () => void (paused ??= gate()),
    /** Lets the replica's leases run out, as they would some seconds into a pause. */
    async expire() {
      for (const [key, lease] of leases.values()) await store.write(key, lease, { leaseMs: 1 });
    },
    resume: () => {
      const was = paused;
      paused = undefined;
      was?.open();
    },
  };
  return handle;
}
