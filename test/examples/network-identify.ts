import type { IncomingMessage } from 'node:http';
import { JwtModule, JwtService } from '@nestjs/jwt';
import { AcpModule } from 'nestjs-acp';

export const acpModule = AcpModule.forRootAsync({
  imports: [JwtModule.register({ secret: process.env.JWT_SECRET })],
  inject: [JwtService],
  useFactory: (jwt: JwtService) => ({
    websocket: true,
    http: true,
    identify: ({ headers }: IncomingMessage) =>
      jwt.verifyAsync(headers.authorization?.replace(/^Bearer /, '') ?? ''),
  }),
});
