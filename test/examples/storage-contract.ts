import { test } from 'node:test';
import { memoryStore as myStore } from 'nestjs-acp';
import { sessionStoreContract } from 'nestjs-acp/testing';

for (const { name, run } of sessionStoreContract(() => myStore())) {
  void test(name, run);
}
