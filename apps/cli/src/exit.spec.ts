import { expect, it } from 'vitest';
import { diagnose } from './exit.js';

it.each([['Disk full'], [{ message: 'Disk full' }], [{ error: { details: 'Disk full' } }]])(
  "gives the cause in an error's data %j",
  (data) => {
    expect(diagnose({ code: -32603, message: 'Internal error', data })).toEqual({
      code: 1,
      message: 'Internal error (Disk full)',
    });
  },
);
