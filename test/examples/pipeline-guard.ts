import {
  type CanActivate,
  createParamDecorator,
  type ExecutionContext,
  Injectable,
  UseGuards,
} from '@nestjs/common';
import { AcpAgent, AcpCtx, AcpExecutionContext, Prompt } from 'nestjs-acp';

@Injectable()
export class ProjectGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    const { session } = AcpExecutionContext.create(context).getContext();
    return session === undefined || session.cwd === '/srv/project';
  }
}

const CurrentUser = createParamDecorator((_, context) => context.switchToHttp().getRequest().user);

@AcpAgent({ name: 'project', requireAuth: true })
@UseGuards(ProjectGuard)
export class ProjectAgent {
  @Prompt()
  prompt(@CurrentUser() user: { id: string }, @AcpCtx('text') text: string) {
    return `${user.id} said: ${text}`;
  }
}
