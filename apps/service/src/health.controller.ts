import { Controller, Get, Header, ServiceUnavailableException } from '@nestjs/common';
import { SessionStorage } from './session-storage.js';

/** The routes for a load balancer or an orchestrator. They need no token. */
@Controller('health')
export class HealthController {
  /** Set at the signal, since running turns are drained before any shutdown hook runs. */
  isStopping = false;

  constructor(private readonly storage: SessionStorage) {}

  @Get('live')
  @Header('Cache-Control', 'no-store')
  live(): { status: string } {
    return { status: 'live' };
  }

  @Get('ready')
  @Header('Cache-Control', 'no-store')
  async ready(): Promise<{ status: string }> {
    if (this.isStopping) throw new ServiceUnavailableException('The service is shutting down.');
    if (await this.storage.answers()) return { status: 'ready' };
    throw new ServiceUnavailableException('The session store does not answer.');
  }
}
