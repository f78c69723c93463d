// What any Nest agent has to load: an empty context and the SDK. It answers one request.
import '@agentclientprotocol/sdk';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';

@Module({})
class AppModule {}

await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
process.stdin.once('data', () =>
  console.log('{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":1}}'),
);
