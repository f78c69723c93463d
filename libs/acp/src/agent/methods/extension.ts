import { parseParams } from '../../protocol/extensions.js';
import { servingKey } from '../definition/handlers.js';
import { type Method, resultOf } from './method.js';

export const extension: Method = {
  isServed: ({ agent: { handlers } }, method) => handlers.has(servingKey(handlers, method, false)),

  prepare(call) {
    const { sessionId } = Object(call.params) as { sessionId?: unknown };
    if (typeof sessionId === 'string') call.session = call.connection.sessions.use(sessionId);
    if (call.session) call.session.quiet = false;
    return call.session?.refresh();
  },

  async run(call, handler) {
    const { schema } = call.connection.agent.handlers.get(call.key)!;
    call.params ??= {};
    if (schema && !call.passedSchema) call.params = await parseParams(schema, call.params);
    call.passedSchema = true;
    return resultOf(call, handler);
  },

  async finish(call, result) {
    await call.session?.save(call);
    return result === undefined ? {} : result;
  },
};
