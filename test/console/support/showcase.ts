import { RequestError } from 'nestjs-acp';
import { agentWith } from './browser.js';

const PATH = '/workspace/src/orders.service.ts';
const BEFORE = `@Injectable()
export class OrdersService {
  async find(id: string): Promise<Order> {
    return this.orders.findOneBy({ id });
  }
}
`;
const AFTER = BEFORE.replace(
  '    return this.orders.findOneBy({ id });',
  `    const order = await this.orders.findOneBy({ id });
    if (!order) throw new NotFoundException(\`No order \${id}\`);
    return order;`,
);
const STEPS = ['Find where the order is loaded', 'Answer 404 for a missing order', 'Add a test'];

const planAt = (done) =>
  STEPS.map((content, step) => ({
    content,
    status: step < done ? 'completed' : step === done ? 'in_progress' : 'pending',
  }));

async function release(turn) {
  const terminal_id = 'test';
  await turn.sendUpdate({
    sessionUpdate: 'tool_call',
    toolCallId: terminal_id,
    title: 'npm test',
    kind: 'execute',
    status: 'completed',
    _meta: {
      terminal_output: { terminal_id, data: '✓ orders.spec.ts (4 tests)\nTests  4 passed\n' },
      terminal_exit: { terminal_id, exit_code: 0 },
    },
  });
  const properties = {
    notes: {
      type: 'string',
      title: 'Release notes',
      default: 'Fixed:\n- A missing order is a 404',
    },
    at: { type: 'string', title: 'When', format: 'date-time' },
    channel: {
      type: 'string',
      title: 'Announce in',
      enum: ['#releases', '#orders'],
      default: '#orders',
    },
  };
  await turn.elicit({
    message: 'Ready to release?',
    requestedSchema: { type: 'object', properties, required: ['notes'] },
  });
}

async function refund(turn) {
  const summary = [{ type: 'text', text: 'Order 7 answered 500. That is fixed.' }];
  await turn.sendUpdate({
    sessionUpdate: 'compaction_update',
    compactionId: 'c',
    status: 'completed',
    summary,
  });
  const lost = () => Promise.reject(RequestError.requestCancelled());
  await turn.tool({ title: 'Send the receipt', kind: 'fetch' }, lost).catch(() => {});
  for (const title of ['Refund 40 € for order 7', 'Refund 900 € for order 8'])
    await turn.tool({ title, permission: { approver: 'managers' } }, () => {});
}

/** A scripted coding agent that uses most of what the console can show. */
export function showcase() {
  return agentWith(
    async (_, turn) => {
      if (turn.text.startsWith('Release')) return release(turn);
      if (turn.text.startsWith('Refund')) return refund(turn);
      if (!turn.text.includes('500')) return 'Done.';
      await turn.writeFile(PATH, BEFORE);
      await turn.sendThought('A missing row probably comes back as null.');
      await turn.sendPlan(planAt(0));
      await turn.tool(
        { title: 'Read src/orders.service.ts', kind: 'read', locations: [PATH] },
        () => turn.readFile(PATH),
      );
      await turn.sendPlan(planAt(1));
      await turn.sendMessage('`findOneBy` gives `null` for an unknown id. It should be a **404**:');
      await turn.sendUpdate({ sessionUpdate: 'usage_update', used: 12_400, size: 200_000 });
      const diff = { path: PATH, oldText: BEFORE, newText: AFTER };
      await turn.tool(
        {
          title: 'Edit src/orders.service.ts',
          kind: 'edit',
          diff,
          permission: { remember: 'edit' },
        },
        () => turn.writeFile(PATH, AFTER),
      );
      await turn.sendPlan(planAt(3));
      return [
        '## What changed\n\n- A missing order is a 404\n- [x] See [exception filters](https://docs.nestjs.com/exception-filters)',
        "```ts\n// The test\nit('answers 404', () => request(server).get('/orders/7').expect(404));\n```",
        '| Request | Before | After |\n|---|--:|--:|\n| `GET /orders/7` | 500 | 404 |',
      ].join('\n\n');
    },
    { title: 'Coding agent' },
    { whenBusy: 'steer' },
  ).onNewSession((_, { session }) => {
    void session.update({
      sessionUpdate: 'available_commands_update',
      availableCommands: [
        { name: 'review', description: 'Review a file', input: { hint: 'PATH' } },
        { name: 'test', description: 'Run the tests' },
        { name: 'explain', description: 'Explain how something works', input: { hint: 'TOPIC' } },
      ],
    });
    const modes = ['Ask', 'Auto'].map((name) => ({ id: name.toLowerCase(), name }));
    const efforts = ['Low', 'High'].map((name) => ({ value: name.toLowerCase(), name }));
    return {
      modes: { currentModeId: 'ask', availableModes: modes },
      configOptions: [
        { id: 'effort', name: 'Effort', type: 'select', currentValue: 'high', options: efforts },
      ],
    };
  });
}
