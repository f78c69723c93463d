import fc from 'fast-check';
import { expect, it } from 'vitest';
import { sessionNotificationSchema } from '../../../protocol/sdk-internals.js';
import { parseUpdate } from './parse-update.js';

it("takes as a chunk only what the SDK's schema takes", () => {
  const mostly = (value) =>
    fc.oneof(
      { weight: 6, arbitrary: fc.constant(value) },
      { weight: 1, arbitrary: fc.constantFrom(undefined, null, 1, 'x', [], {}) },
    );
  const _meta = mostly(undefined);
  const content = fc.record({ type: mostly('text'), text: mostly('a'), annotations: _meta, _meta });
  const update = fc.record({
    sessionUpdate: mostly('agent_message_chunk'),
    messageId: mostly('m'),
    content,
    _meta,
  });
  const property = fc.property(fc.record({ sessionId: mostly('s'), update, _meta }), (value) => {
    const params = JSON.parse(JSON.stringify(value));
    const parsed = sessionNotificationSchema.safeParse(params);
    if (parsed.success) expect(parseUpdate(params)).toEqual(parsed.data);
    else expect(parseUpdate(params).update.sessionUpdate).toBe('unknown');
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});
