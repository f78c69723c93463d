import { Worker } from 'node:worker_threads';
import { type Deferred, deferred } from '#portable';
import { resolveFrom } from '#sqlite-driver';
import { type Reply, type Request, type Result, serve, type Setup } from './thread-program.js';

/**
 * The thread that has the connection to a file. It keeps the process alive only while it has work.
 * If it stops, its requests fail, and the next one starts another.
 */
export class SqliteThread {
  private worker: Worker | undefined;
  private readonly unanswered: Deferred<Result[]>[] = [];

  constructor(private readonly path: string | undefined) {}

  send(request: Request): Promise<Result[]> {
    const worker = (this.worker ??= this.start());
    const reply = deferred<Result[]>();
    worker.postMessage(request);
    if (this.unanswered.push(reply) === 1) worker.ref();
    return reply.promise;
  }

  /** Call when every request is answered. */
  async stop(): Promise<void> {
    const { worker } = this;
    this.worker = undefined;
    if (!worker) return;
    worker.ref();
    worker.postMessage(null);
    await new Promise((resolve) => worker.once('exit', resolve));
  }

  private start(): Worker {
    const program = `const { parentPort, workerData } = require('node:worker_threads');
      (${serve.toString()})(require, parentPort, workerData)`;
    const workerData: Setup = { path: this.path, resolveFrom };
    // The app's own flags, such as its loaders, are not for this program.
    const worker = new Worker(program, { eval: true, execArgv: [], workerData });
    let cause: Error | undefined;
    worker.on('error', (error: Error) => (cause = error));
    worker.on('message', (reply: Reply) => {
      const request = this.unanswered.shift();
      if (this.unanswered.length === 0) worker.unref();
      if ('results' in reply) request?.resolve(reply.results);
      else request?.reject(Object.assign(new Error(), reply.error));
    });
    worker.on('exit', (code) => {
      if (this.worker !== worker) return;
      this.worker = undefined;
      const message = `SQLite's thread stopped: ${cause?.message ?? `exit code ${code}`}`;
      process.emitWarning(message);
      for (const request of this.unanswered.splice(0))
        request.reject(new Error(message, { cause }));
    });
    return worker;
  }
}
