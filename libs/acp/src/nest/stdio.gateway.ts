import { Inject, Injectable } from '@nestjs/common';
import { HttpAdapterHost, ModuleRef, ModulesContainer } from '@nestjs/core';
import { standInRequest } from '../agent/methods/identity.js';
import { releaseStdout, stdioStream } from '../agent/stdio.js';
import { stackOf } from '../protocol/log.js';
import { STDIO_OPTION } from './acp.module-definition.js';
import { AgentServer } from './agent-server.js';
import { closeApplication, isUnderTest } from './nest-internals.js';

/** Serves the default agent on stdin and stdout, and ends the process when the client has gone. */
@Injectable()
export class StdioGateway {
  /** Whether the end of stdin is closing the application. */
  isExiting = false;
  private readonly isOn: boolean;

  constructor(
    @Inject(AgentServer) private readonly server: AgentServer,
    @Inject(ModuleRef) private readonly moduleRef: ModuleRef,
    @Inject(HttpAdapterHost) private readonly adapterHost: HttpAdapterHost,
    @Inject(ModulesContainer) modules: ModulesContainer,
    @Inject(STDIO_OPTION) isClaimed: unknown,
  ) {
    // A test imports the real AppModule, but its stdin and stdout are the test runner's.
    this.isOn = Boolean(server.options.stdio) && !isUnderTest(modules);
    if (isClaimed && !this.isOn) releaseStdout();
  }

  async start(): Promise<void> {
    if (!this.isOn) return;
    const { options, host } = this.server;
    const user = typeof options.stdio === 'object' ? options.stdio.user : undefined;
    const admission = await this.server.admit(undefined, {
      request: standInRequest(),
      user,
      local: true,
      isStdio: true,
    });
    const stream = stdioStream(host.settings.limits);
    admission.serve(stream);
    void stream.closed.then(() => (host.isClosing ? undefined : this.exit()));
  }

  /** The protocol has no shutdown method, and an editor expects the process to end with its input. */
  private async exit(): Promise<void> {
    this.isExiting = true;
    let code = 0;
    try {
      await closeApplication(
        this.moduleRef,
        async () => void this.adapterHost.httpAdapter?.close(),
      );
    } catch (error) {
      this.server.log.error('A shutdown hook failed', stackOf(error));
      code = 1;
    }
    process.stderr.write('', () => process.exit(code));
  }
}
