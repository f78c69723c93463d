import { parseParams } from '../../protocol/extensions.js';
import { servingKey } from '../definition/handlers.js';
import { type Method, resultOf } from './method.js';

export const extension: Method = {
  isServed: ({ agent: { handlers } }, method) => handlers.has(servingKey(handlers, method, false)),

  prepare(call) {
    const { sessionId } = Object(call.params) as { sessionId?: unknown };
    if (typeof sessionId !== 'string') return;
    call.use(call.caller.use(sessionId).session).expectUpdates();
    return call.edit();
  },

  async run(call, handler) {
    const schema = call.caller.agent.handlers.get(call.key)?.schema;
    const params = call.params ?? {};
    // An interceptor may run the handler again.
    call.becomes(schema && !call.has('passedSchema') ? await parseParams(schema, params) : params);
    call.mark('passedSchema');
    return resultOf(call, handler);
  },

  async finish(call, result) {
    await call.save();
    return result === undefined ? {} : result;
  },
};
