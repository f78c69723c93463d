import { config } from 'zod/v4/core';

// Zod tries `new Function` as the SDK builds its schemas, which the browser reports as a violation
// of the content security policy. So this module is loaded first.
config({ jitless: true });
