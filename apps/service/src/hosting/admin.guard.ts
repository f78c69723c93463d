import type { IncomingMessage } from 'node:http';
import {
  type CanActivate,
  type ExecutionContext,
  ForbiddenException,
  Inject,
  Injectable,
  UnauthorizedException,
} from '@nestjs/common';
import { SETTINGS, type Settings } from '../settings.js';
import { identifyBy, type User } from '../sign-in/sign-in.js';

/** Lets in the users whom `ACP_ADMINS` names. */
@Injectable()
export class AdminGuard implements CanActivate {
  private readonly identify: ReturnType<typeof identifyBy> | undefined;

  constructor(@Inject(SETTINGS) private readonly settings: Settings) {
    this.identify = settings.signIn && identifyBy(settings.signIn);
  }

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const request = context.switchToHttp().getRequest<IncomingMessage & { user?: User }>();
    const user = (request.user = await this.identify?.(request));
    if (this.identify && !user) throw new UnauthorizedException();
    if (user && this.settings.admins.includes(user.id)) return true;
    throw new ForbiddenException('This is only for the users in ACP_ADMINS.');
  }
}
