// Compiled by wiring.spec.ts, on its own. Each expected error must occur, and no other.
import type { CanActivate, ExecutionContext } from '@nestjs/common';
import {
  AcpAgentBuilder,
  AcpExecutionContext,
  AcpModule,
  type AcpSessions,
  type PromptContext,
} from 'nestjs-acp';
import { a2aAgent, type A2aClient } from 'nestjs-acp/a2a';
import { editorTools, relayTurn, streamTurn, type UIMessageSource } from 'nestjs-acp/ai';
import { hostedAgent } from 'nestjs-acp/gateway';
import './acp-types.js';

export function handler({ user, session }: PromptContext) {
  // @ts-expect-error The user has no such field.
  console.log(user?.name);
  // @ts-expect-error The count is a number.
  session.state.turns = 'many';
}

new AcpAgentBuilder().onNewSession((_, { session, connection }) => {
  // @ts-expect-error The state has no such field.
  session.state.other = connection.user?.id;
});

export class Guard implements CanActivate {
  canActivate(context: ExecutionContext) {
    const { user } = AcpExecutionContext.create(context).getContext();
    // @ts-expect-error There is no such role.
    return user?.role === 'owner';
  }
}

export function controller(sessions: AcpSessions) {
  sessions.of({ id: 'ada', role: 'admin' });
  // @ts-expect-error An id is no user.
  sessions.of('ada');
}

AcpModule.forRoot({
  // @ts-expect-error The user has no such field.
  ownerOf: (user) => user.tenant,
});

/** One agent can still have its own. */
export function other(turn: PromptContext<string, { seen: boolean }>, context: ExecutionContext) {
  AcpExecutionContext.create(context).getContext<typeof turn>();
  return turn.session.state.seen && turn.user?.length;
}

/** What takes a turn takes it with any user and state. */
export function model(turn: PromptContext<string, { seen: boolean }>, stream: UIMessageSource) {
  void relayTurn(turn, stream);
  return streamTurn(turn, { model: 'test', tools: editorTools(turn) });
}

export function relays(client: A2aClient) {
  // @ts-expect-error The user has no such field.
  a2aAgent(client, { headers: (user) => ({ authorization: user?.token }) });
  // @ts-expect-error The user has no such field.
  return hostedAgent({ workspace: '/', command: 'agent', env: (user) => ({ KEY: user.key }) });
}
