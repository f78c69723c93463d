import { Injectable } from '@nestjs/common';

@Injectable()
export class OpsService {
  restart({ server }: { server: string }): string {
    return `${server} is up again.`;
  }
}
