import { ExposedError } from '../core/failures.js';

/** Members of a context that no request of the protocol has. */
const CONTEXT_MEMBERS =
  `session user signal connection capabilities text content sendMessage sendThought
  sendPlan sendUpdate tool askPermission askChoice elicit readFile writeFile execute mcpTools
  takeFollowUps remember history reportUsage isCancelled onCancel cancelled$ delegate`.split(/\s+/);

/**
 * For a handler with one parameter, which may be meant as the context. TypeScript can't tell, because
 * it doesn't see parameter decorators. The request that this gives says so when it is used as one.
 */
export function checkedRequest(label: string): (request: unknown) => unknown {
  const traps = {};
  for (const member of CONTEXT_MEMBERS) {
    const message = `${label} reads \`${member}\` of its first parameter, which is the request. Give it two: (request, context).`;
    Object.defineProperty(traps, member, {
      get(): never {
        throw new ExposedError(message);
      },
      set(this: object, value: unknown): void {
        Object.defineProperty(this, member, { value, writable: true, enumerable: true });
      },
    });
  }
  return (request) => {
    const isPlain = request != null && Object.getPrototypeOf(request) === Object.prototype;
    return isPlain ? Object.assign(Object.create(traps) as object, request) : request;
  };
}
