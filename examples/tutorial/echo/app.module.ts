import { Module } from '@nestjs/common';
import { AcpModule, memoryStore } from 'nestjs-acp';
import { OpsModule } from './ops.module.js';

const sessions = { store: memoryStore(), anonymous: true };

@Module({ imports: [AcpModule.forRoot({ websocket: true, console: true, sessions }), OpsModule] })
export class AppModule {}
