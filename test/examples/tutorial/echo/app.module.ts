import { Module } from '@nestjs/common';
import { AcpModule } from 'nestjs-acp';
import { OpsModule } from './ops.module.js';

@Module({ imports: [AcpModule.forRoot({ websocket: true, console: true }), OpsModule] })
export class AppModule {}
