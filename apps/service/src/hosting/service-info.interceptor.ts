import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { AcpExecutionContext, type InitializeResponse } from 'nestjs-acp';
import { map, type Observable } from 'rxjs';
import type { User } from '../sign-in/sign-in.js';

/** Tells a client, in its answer to `initialize`, who is signed in and which agents there are. */
export class ServiceInfoInterceptor implements NestInterceptor {
  constructor(
    private readonly agents: readonly string[],
    private readonly admins: readonly string[],
  ) {}

  intercept(host: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (host.getType<string>() !== 'acp') return next.handle();
    const call = AcpExecutionContext.create(host);
    if (call.getMethod() !== 'initialize') return next.handle();
    const user = (call.getContext().user as User | undefined)?.id ?? null;
    const service = {
      user,
      isAdmin: user !== null && this.admins.includes(user),
      agents: this.agents.map((name) => ({
        name,
        path: `/acp/${name}`,
        isCurrent: name === call.getAgentName(),
      })),
    };
    return next.handle().pipe(
      map((answer: InitializeResponse) => ({
        ...answer,
        _meta: { ...answer._meta, 'nestjs-acp/service': service },
      })),
    );
  }
}
