import { client, RequestError } from '@agentclientprotocol/sdk/experimental/v2/unstable';
import { Peer } from './peer.js';

/** The official SDK's version 2 client, behind the same calls as the version 1 one. */
export class PeerV2 extends Peer {
  private checks = new Set<() => void>();
  protected onMessage = () => this.checks.forEach((check) => check());

  static async open(
    stream,
    { capabilities = { elicitation: { form: {} } }, handlers = {} }: any = {},
  ) {
    const peer = new PeerV2(stream, handlers, { version: 2, sdk: client });
    const info = { name: 'peer', version: '1.0.0' };
    peer.initialized = await peer.request('initialize', { protocolVersion: 2, info, capabilities });
    return peer;
  }

  load(sessionId, params = {}) {
    return this.resume(sessionId, { replayFrom: { type: 'start' }, ...params }).then(
      ({ _meta }) => ({ _meta }),
    );
  }

  resume(sessionId, params = {}) {
    return this.request('session/resume', { sessionId, cwd: '/work', ...params });
  }

  setMode(sessionId, value) {
    return this.request('session/set_config_option', {
      sessionId,
      configId: 'mode',
      type: 'id',
      value,
    });
  }

  /** Resolves with the message's id once it is inserted. */
  async submit(sessionId, text, params = {}, options?) {
    const prompt = typeof text === 'string' ? [{ type: 'text', text }] : text;
    return (await this.request('session/prompt', { sessionId, prompt, ...params }, options))
      .messageId;
  }

  /** Settles as a version 1 prompt would, at the idle state behind the prompt's echo. */
  prompt(sessionId, text, options?) {
    const from = this.wire.length;
    const ended = this.submit(sessionId, text, {}, options).then(
      (messageId) => this.idleAfter(sessionId, messageId, from),
      (error) => (error.code === -32800 ? { stopReason: 'cancelled' } : Promise.reject(error)),
    );
    ended.catch(() => {});
    return ended;
  }

  states() {
    return this.updates('state_update').map(({ state, stopReason }) => stopReason ?? state);
  }

  private idleAfter(sessionId, messageId, from) {
    let isEchoed = false;
    return new Promise((resolve, reject) => {
      const check = () => {
        for (; from < this.wire.length; from++) {
          const { update, sessionId: id } = this.wire[from].params ?? {};
          if (id !== sessionId || !update) continue;
          isEchoed ||= update.messageId === messageId;
          if (!isEchoed || update.state !== 'idle') continue;
          this.checks.delete(check);
          const { stopReason, error } = update;
          return error
            ? reject(new RequestError(error.code, error.message, error.data))
            : resolve({ stopReason });
        }
      };
      this.checks.add(check);
      check();
    });
  }
}
