import { AcpModule } from 'nestjs-acp';
import { sandbox } from 'nestjs-acp/gateway';

export const reviewer = AcpModule.registerClient({
  name: 'reviewer',
  transports: [
    {
      command: 'codex-acp',
      cwd: '/srv/checkout',
      sandbox: sandbox({ network: false, keys: { OPENAI_API_KEY: process.env.OPENAI_API_KEY } }),
    },
  ],
  auth: 'api-key',
});
