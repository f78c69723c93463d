import type { IncomingMessage } from 'node:http';
import { Module } from '@nestjs/common';
import { JwtService } from '@nestjs/jwt';
import { AcpModule } from 'nestjs-acp';
import { sqliteStore } from 'nestjs-acp/sql';
import { OpsModule } from './ops.module.js';

if (!process.env.JWT_SECRET) throw new Error('Set JWT_SECRET.');
const jwt = new JwtService({ secret: process.env.JWT_SECRET });

@Module({
  imports: [
    AcpModule.forRoot({
      websocket: true,
      console: true,
      identify: ({ headers }: IncomingMessage) =>
        jwt.verifyAsync(headers.authorization?.replace(/^Bearer /, '') ?? ''),
      sessions: { store: sqliteStore('sessions.db'), findUser: (sub) => ({ sub }) },
    }),
    OpsModule,
  ],
})
export class AppModule {}
