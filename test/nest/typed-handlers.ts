// Compiled by wiring.spec.ts. Each expected error must occur, and no other.
import {
  AcpAgentBuilder,
  Cancel,
  ListSessions,
  NewSession,
  Prompt,
  type PromptContext,
  type PromptRequest,
} from 'nestjs-acp';
import { type Observable, of } from 'rxjs';

export class Right {
  @Prompt() a(_request: PromptRequest, turn: PromptContext<{ id: string }>) {
    return turn.user?.id;
  }
  @Prompt() async b() {}
  @Prompt() async *c() {
    yield 'text';
  }
  @Prompt() d(): Observable<string> {
    return of('text');
  }
  @Prompt() e() {
    return { stopReason: 'end_turn' as const };
  }
  @NewSession() async f() {
    return { modes: { currentModeId: 'a', availableModes: [] } };
  }
  @NewSession() g() {}
}

export class Wrong {
  // @ts-expect-error A number is no prompt result.
  @Prompt() a() {
    return 1;
  }
  // @ts-expect-error An id goes into `sessionId`.
  @NewSession() b() {
    return 'id';
  }
  // @ts-expect-error A list goes into `sessions`.
  @ListSessions() async c() {
    return [{ sessionId: 'a', cwd: '/' }];
  }
  // @ts-expect-error A notification has no answer.
  @Cancel() d() {
    return true;
  }
}

// @ts-expect-error Only a prompt has text.
new AcpAgentBuilder().onNewSession((_request, context) => ({ sessionId: context.text }));
