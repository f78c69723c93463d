import {
  AbstractChat,
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
} from 'ai';
import { AcpSessions, memoryStore } from 'nestjs-acp';
import { expect } from 'vitest';
import { agentOf } from '../agent/support.js';
import { ChatController } from '../examples/model-chat.js';
import { startApp } from '../support/app.js';

/** The manual's controller before an agent. A request's user is its header `user`, or else Ada. */
export async function serveChat(
  onPrompt,
  { platform = 'express', store = memoryStore(), takes = {}, acp = {}, setup, ...rest }: any = {},
) {
  const promptOptions = { image: true, embeddedContext: true, ...takes };
  const sessions = { store, findUser: (id) => ({ id }), ...(acp as any).sessions };
  const agents = { test: agentOf({ promptOptions, onPrompt }) };
  const signIn = (request, _, next) => {
    request.user = { id: request.headers.user ?? 'ada' };
    next();
  };
  const served = await startApp({
    platform,
    controllers: [ChatController],
    acp: { agents, identify: () => ({ id: 'ada' }), ...acp, sessions },
    async setup(app) {
      if (platform === 'express') app.use(signIn);
      else app.getHttpAdapter().getInstance().addHook('onRequest', signIn);
      await setup?.(app);
    },
    ...rest,
  });
  const url = `http://${served.address}`;
  const all = served.app.get(AcpSessions);
  const mine = all.of({ id: 'ada' });
  const session = async () => mine.get((await mine.list()).sessions[0].id);
  return { ...served, url, all, mine, session, page: new Page(url) };
}

/** What `useChat` runs, without React. */
export class Page extends AbstractChat<any> {
  /** The bodies that it has posted. */
  readonly bodies: any[];

  constructor(
    public url: string,
    { id = 'main', user = 'ada', messages = [] } = {},
  ) {
    const bodies = [];
    const state: any = {
      status: 'ready',
      messages,
      snapshot: structuredClone.bind(undefined),
      pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
      replaceMessage: (index, message) =>
        (state.messages = state.messages.with(index, structuredClone(message))),
    };
    const transport = new DefaultChatTransport({
      headers: { user },
      fetch: (path: any, init: any) => {
        if (init.body) bodies.push(JSON.parse(init.body));
        return fetch(this.url + path, init);
      },
    });
    const sendAutomaticallyWhen = lastAssistantMessageIsCompleteWithApprovalResponses;
    super({ id, state, transport, sendAutomaticallyWhen });
    this.bodies = bodies;
    this.user = user;
  }

  declare user: string;

  request(path = '', body?: unknown) {
    const headers = { user: this.user, 'content-type': 'application/json' };
    const init = body === undefined ? {} : { method: 'POST', body: JSON.stringify(body) };
    return fetch(`${this.url}/api/chat${path}`, { headers, ...init });
  }

  async stored(): Promise<any[]> {
    return (await this.request(`/${this.id}`)).json() as any;
  }

  async reloaded() {
    return new Page(this.url, { id: this.id, user: this.user, messages: await this.stored() });
  }

  get lines() {
    return this.messages.map(({ role, parts }) => `${role}: ${parts.map(lineOf).join(' | ')}`);
  }

  part(kind: string) {
    return this.lastMessage.parts.findLast(({ state, type }) => state === kind || type === kind);
  }

  /** Resolves when the stream that the answer starts has ended. */
  async approve(approved = true, reason?: string) {
    const sent = this.bodies.length;
    const { id } = this.part('approval-requested').approval;
    await this.addToolApprovalResponse({ id, approved, reason });
    await expect.poll(() => this.bodies.length > sent && this.status).toMatch(/ready|error/);
  }

  /** Checks that it shows these lines, and has exactly what the server has. */
  async agrees(...lines: string[]) {
    expect(this.error).toBeUndefined();
    expect(this.lines).toEqual(lines);
    expect(JSON.parse(JSON.stringify(this.messages))).toEqual(await this.stored());
  }
}

const lineOf = ({ type, text, title, state, filename }) =>
  text ?? filename ?? (type === 'dynamic-tool' ? `${title} ${state}` : type);
