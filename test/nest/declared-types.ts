// Compiled by wiring.spec.ts, on its own. Each expected error must occur, and no other.
import type { CanActivate, ExecutionContext } from '@nestjs/common';
import {
  AcpAgentBuilder,
  AcpExecutionContext,
  AcpModule,
  type AcpSessions,
  type PromptContext,
} from 'nestjs-acp';
import './acp-types.js';

export function handler({ user, session }: PromptContext) {
  // @ts-expect-error The user has no such field.
  void user?.name;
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
