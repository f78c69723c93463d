import { Test } from '@nestjs/testing';
import { createTestClient } from 'nestjs-acp/testing';
import { expect, it } from 'vitest';
import { AppModule } from '../fixtures/notes-app.js';

it('adds a note once the user allows it', async () => {
  const app = await Test.createTestingModule({ imports: [AppModule] }).compile();
  const client = await createTestClient(app, {
    user: { id: 'ada' },
    files: { 'notes.md': '# Notes\n' },
    permissions: [true],
  });

  expect((await client.prompt('Buy milk')).text).toBe('Noted.');
  expect(client.files['notes.md']).toBe('# Notes\nada: Buy milk\n');
  await app.close();
});
