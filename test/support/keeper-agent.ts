import { setTimeout } from 'node:timers/promises';
import { AcpAgent, ExtRequest, NewSession, Prompt, RequestError } from 'nestjs-acp';

export const MODES = {
  currentModeId: 'ask',
  availableModes: [
    { id: 'ask', name: 'Ask' },
    { id: 'auto', name: 'Auto' },
  ],
};

export const numbers = (count, from = 0) =>
  Array.from({ length: count }, (_, i) => `${from + i} `).join('');

/** An agent with no code for durability. A prompt's first word says what the turn does. */
@AcpAgent({ name: 'keeper', additionalDirectories: true, mcpHttp: true })
export class KeeperAgent {
  prompts: string[] = [];
  sent = 0;
  /** What `wait` waits for. */
  gate: Promise<unknown> = new Promise(() => {});

  @NewSession()
  newSession(_request, { session }) {
    session.state.born = true;
    void session.update({ sessionUpdate: 'available_commands_update', availableCommands: [] });
    const options = ['small', 'large'].map((value) => ({ value, name: value }));
    return {
      modes: MODES,
      configOptions: [{ id: 'size', name: 'Size', type: 'select', currentValue: 'small', options }],
    } as any;
  }

  @ExtRequest('_keeper/remember')
  remember({ note }, { session }) {
    session.state.note = note ?? session.state.note;
    return session.state;
  }

  @ExtRequest('_keeper/say')
  async say({ text }, { session }) {
    await session.update({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } });
  }

  @Prompt({ image: true })
  async prompt(_request, turn) {
    this.prompts.push(turn.text);
    turn.session.state.turns = (turn.session.state.turns ?? 0) + 1;
    for (const step of turn.text.split('; ')) {
      const [verb, ...args] = step.split(' ');
      const said = await (this.steps[verb]?.(turn, ...args) ?? `Echo: ${step}`);
      if (said) await turn.sendMessage(said);
    }
  }

  private wait = (turn) =>
    Promise.race([this.gate, new Promise((resolve) => turn.onCancel(resolve))]).then(() => '');

  private steps = {
    __proto__: null,
    wait: this.wait,
    tool: (turn) => turn.tool('Work', () => this.wait(turn)),
    ask: async (turn) => `[${await turn.askPermission('Go on?')}]`,
    form: async (turn) =>
      `[${(await turn.elicit({ message: 'Who?', requestedSchema: { type: 'object' } })).action}]`,
    write: (turn, path) =>
      turn.writeFile(path, 'text').then(
        () => '[written]',
        (error) => `[${error.message}]`,
      ),
    run: async (turn) => `[${(await turn.execute('ls')).exitCode}]`,
    show: ({ session: { modeId, config, state, cwd } }) =>
      JSON.stringify({ modeId, config, state, cwd }),
    history: async ({ session }) => JSON.stringify(await session.history()),
    bigint: ({ session }) => ((session.state.big = 1n), 'big'),
    fail: () => Promise.reject(new RequestError(7, 'It failed')),
    count: async (turn, count, pause = '0') => {
      for (let i = 0; i < Number(count) && !turn.isCancelled; i++) {
        await turn.sendMessage(`${i} `);
        this.sent++;
        if (pause !== '0') await setTimeout(Number(pause));
      }
    },
    flood: async (turn, kilobytes) => {
      for (let i = 0; i < Number(kilobytes) && !turn.isCancelled; i++, this.sent++) {
        await turn.sendMessage(String(i).padEnd(1000));
      }
    },
  };
}
