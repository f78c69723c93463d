import { Controller, Get, Header, ServiceUnavailableException } from '@nestjs/common';
import { AcpHealthIndicator, type AcpHealthResult } from 'nestjs-acp';

/** The routes for a load balancer or an orchestrator. They need no token. */
@Controller('health')
export class HealthController {
  constructor(private readonly acp: AcpHealthIndicator) {}

  @Get('live')
  @Header('Cache-Control', 'no-store')
  live(): { status: string } {
    return { status: 'ok' };
  }

  @Get('ready')
  @Header('Cache-Control', 'no-store')
  async ready(): Promise<{ status: string; details: AcpHealthResult }> {
    const details = await this.acp.checkServer({ timeout: 2000 });
    const isUp = Object.values(details).every(({ status }) => status === 'up');
    if (!isUp) throw new ServiceUnavailableException({ status: 'error', details });
    return { status: 'ok', details };
  }
}
