import { runGateway } from '#service';

await runGateway('gateway', process.argv.slice(2));
