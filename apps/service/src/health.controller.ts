import {
  Controller,
  Get,
  Header,
  Inject,
  Optional,
  ServiceUnavailableException,
} from '@nestjs/common';
import { AcpHealthIndicator, type AcpHealthResult } from 'nestjs-acp';
import type { HostedAgent, ProcessCounts } from 'nestjs-acp/gateway';

/** The injection token of the hosted stdio agents. */
export const HOSTED_AGENTS = Symbol('HOSTED_AGENTS');
export type HostedAgents = Record<string, HostedAgent>;

interface Readiness {
  status: 'ok' | 'error';
  details: AcpHealthResult;
  /** For each hosted agent. */
  processes?: Record<string, ProcessCounts>;
}

/** The routes for a load balancer or an orchestrator. They need no token. */
@Controller('health')
export class HealthController {
  constructor(
    private readonly acp: AcpHealthIndicator,
    @Optional() @Inject(HOSTED_AGENTS) private readonly hosted?: HostedAgents,
  ) {}

  @Get('live')
  @Header('Cache-Control', 'no-store')
  live(): { status: string } {
    return { status: 'ok' };
  }

  @Get('ready')
  @Header('Cache-Control', 'no-store')
  async ready(): Promise<Readiness> {
    const details = await this.acp.checkServer({ timeout: 2000 });
    const isUp = Object.values(details).every(({ status }) => status === 'up');
    const processes =
      this.hosted &&
      Object.fromEntries(
        Object.entries(this.hosted).map(([name, agent]) => [name, agent.processes()]),
      );
    if (!isUp) throw new ServiceUnavailableException({ status: 'error', details, processes });
    return { status: 'ok', details, processes };
  }
}
