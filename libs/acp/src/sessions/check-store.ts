/** The methods that every store has. */
export const STORE_METHODS = [
  'create',
  'get',
  'list',
  'listAll',
  'delete',
  'deleteOwned',
  'usage',
  'prune',
  'acquire',
  'write',
  'read',
  'readBack',
  'questions',
  'findQuestion',
  'takeDue',
  'takeEvents',
  'settleEvent',
] as const;

/** Says why a value can't serve as a `SessionStore`, and what to do, if it can't. */
export function storeProblem(store: unknown): string | undefined {
  const members = Object(store) as Record<string, unknown>;
  const missing = STORE_METHODS.filter((name) => typeof members[name] !== 'function');
  if (missing.includes('create')) return 'Expected a session store, such as memoryStore()';
  const names = [...missing.map((name) => `${name}()`), ...(members.relay ? [] : ['relay'])];
  return names.length > 0 ? lacks(names.join(', ')) : undefined;
}

/** Throws if a store has left a field out of a session, which no check at the start can see. */
export function checkField<T>(session: T, name: keyof T & ('state' | 'status' | 'isLeased')): void {
  if (session[name] == null) throw new Error(lacks(`a session's \`${name}\``));
}

function lacks(what: string): string {
  return (
    `The session store lacks ${what}. Add that as the JSDoc of SessionStore says, and check the ` +
    'store with sessionStoreContract() from nestjs-acp/testing'
  );
}
