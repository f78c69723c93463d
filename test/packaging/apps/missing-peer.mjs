// Uses one feature, and prints the error that it gives.
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AcpAgentBuilder, AcpModule } from 'nestjs-acp';
import { A2aClient, jsonRpc } from 'nestjs-acp/a2a';
import { grpc } from 'nestjs-acp/a2a/grpc';
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';

const connect = (transport, protocolBinding) => {
  const url = 'http://127.0.0.1:1';
  const card = {
    name: 'remote',
    supportedInterfaces: [{ url, protocolBinding, protocolVersion: '1.0' }],
  };
  return new A2aClient({ card, transports: [transport] }).connect();
};

const features = {
  sqlite: () => sqliteStore('sessions.db').open(),
  postgres: () => postgresStore('postgres://127.0.0.1:1/none').open(),
  a2a: () => connect(jsonRpc(), 'JSONRPC'),
  grpc: () => connect(grpc(), 'GRPC'),
  async websocket() {
    const echo = new AcpAgentBuilder().onPrompt(() => 'hello').build();
    class AppModule {}
    Module({ imports: [AcpModule.forRoot({ websocket: true, agents: { echo } })] })(AppModule);
    const app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
    await app.init();
  },
};

await features[process.argv[2]]().then(
  () => console.log('It works.'),
  (error) => console.log(error.message),
);
process.exit();
