import { Test } from '@nestjs/testing';
import { getAcpClientToken } from 'nestjs-acp';
import { FakeAgent } from 'nestjs-acp/testing';
import { expect, it } from 'vitest';
import { ReviewModule, ReviewService } from './client-module.js';

it('asks the coder for a review', async () => {
  const coder = new FakeAgent().reply('Looks good.');
  const app = await Test.createTestingModule({ imports: [ReviewModule] })
    .overrideProvider(getAcpClientToken('coder'))
    .useFactory(coder.asClient())
    .compile();

  expect(await app.get(ReviewService).review('/repo')).toBe('Looks good.');
  expect(coder.prompts).toMatchObject([{ text: 'Review the last commit', cwd: '/repo' }]);
  await app.close();
});
