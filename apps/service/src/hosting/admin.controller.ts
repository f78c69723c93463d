import {
  BadRequestException,
  Controller,
  Delete,
  Get,
  Header,
  HttpCode,
  Inject,
  Logger,
  Query,
  Req,
  UseGuards,
} from '@nestjs/common';
import type { RunningUser } from 'nestjs-acp/gateway';
import { HOSTED_AGENTS, type HostedAgents } from '../health.controller.js';
import type { User } from '../sign-in/sign-in.js';
import { AdminGuard } from './admin.guard.js';

/** Lets an administrator see and stop what runs in this replica. */
@Controller('admin/processes')
@UseGuards(AdminGuard)
export class AdminController {
  constructor(@Inject(HOSTED_AGENTS) private readonly agents: HostedAgents) {}

  @Get()
  @Header('Cache-Control', 'no-store')
  list(): { processes: (RunningUser & { agent: string })[] } {
    const processes = Object.entries(this.agents).flatMap(([agent, hosted]) =>
      hosted.list().map((running) => ({ agent, ...running })),
    );
    return { processes };
  }

  @Delete()
  @HttpCode(204)
  async stop(@Query('user') user: unknown, @Req() request: { user: User }): Promise<void> {
    if (typeof user !== 'string' || !user) throw new BadRequestException('Name one user: ?user=ID');
    const [admin, target] = [request.user.id, user].map((id) => JSON.stringify(id));
    Logger.log(`${admin} stops the processes of ${target}.`, 'Hosting');
    await stopUser(this.agents, user);
  }
}

export async function stopUser(agents: HostedAgents, user: string): Promise<void> {
  await Promise.all(Object.values(agents).map((agent) => agent.stop(user)));
}
