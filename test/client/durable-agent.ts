// The agent's side of the reconnect extension, on the official SDK: one session, whose turns
// outlive a connection.
import { agent, RequestError } from '@agentclientprotocol/sdk';

const TURN = 'nestjs-acp/turn';
const chunk = (sessionUpdate, text) => ({ sessionUpdate, content: { type: 'text', text } });

export class DurableAgent {
  /** The prompts that were run. */
  readonly prompts = [];
  /** Runs before a prompt is taken. If it gives `true`, the prompt is lost on its way. */
  intercept = () => false;
  onCancel = () => {};
  private readonly history = [];
  private readonly turns = new Map();
  private reader;

  constructor(private readonly work: (turn) => Promise<unknown>) {}

  /** Runs a turn, as for a prompt from any client. */
  run(text, turn, work = this.work) {
    this.prompts.push(text);
    this.append(chunk('user_message_chunk', text), { [TURN]: turn });
    const say = (text) => this.deliver(this.append(chunk('agent_message_chunk', text)));
    const result = work({ text, say }).then((stopReason) => ({
      stopReason: stopReason ?? 'end_turn',
    }));
    this.turns.set(turn, result);
    return result;
  }

  connection = () =>
    agent()
      .onRequest('initialize', () => ({
        protocolVersion: 1,
        agentCapabilities: {
          loadSession: true,
          _meta: { 'nestjs-acp/reconnect': {}, 'nestjs-acp/endOfReplay': {} },
        },
      }))
      .onRequest('session/new', ({ client }) => ((this.reader = client), { sessionId: 's' }))
      .onRequest('session/load', ({ params, client }) => {
        this.reader = client;
        const after = Number(params._meta?.['nestjs-acp/after'] ?? 0);
        for (const entry of this.history.slice(after)) void this.deliver(entry);
        client.notify('_nestjs-acp/end_of_replay', { sessionId: 's' }).catch(() => {});
        return {};
      })
      .onRequest('session/prompt', ({ params }: any) =>
        this.intercept()
          ? new Promise(() => {})
          : this.run(params.prompt[0].text, params._meta[TURN]),
      )
      .onRequest(
        '_nestjs-acp/turn_result',
        (params: any) => params,
        ({ params: { turn } }) =>
          this.turns.get(turn) ??
          Promise.reject(new RequestError(-32002, 'No such turn', { turn })),
      )
      .onNotification('session/cancel', () => this.onCancel());

  private append(update, meta?) {
    const _meta = { ...meta, 'nestjs-acp/position': this.history.length + 1 };
    this.history.push({ sessionId: 's', update, _meta });
    return this.history.at(-1);
  }

  private deliver(notification) {
    return this.reader.notify('session/update', notification).catch(() => {});
  }
}
