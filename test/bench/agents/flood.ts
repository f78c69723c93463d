// A client that reads a tight stream for as long as it lives, apart from the driver's event loop.
import { connectTo } from '../driver.js';

const connection = await connectTo(process.argv[2]);
let seen = 0;
void connection.prompt(
  await connection.newSession(),
  'stream 1000000000',
  () => ++seen === 1 && process.send('streaming'),
);
