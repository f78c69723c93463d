import { createHash } from 'node:crypto';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { Injectable, Logger, type OnModuleInit } from '@nestjs/common';
import { type AcpClient, AcpClientFactory, type InitializeResponse } from 'nestjs-acp';
import { SettingError, type User } from '#service';
import { HostingSettings } from './hosting.settings.js';

/** Starts the hosted agent. */
@Injectable()
export class Launcher implements OnModuleInit {
  /** What the agent says about itself. */
  greeting!: InitializeResponse;
  private readonly logger = new Logger('Gateway');

  constructor(
    private readonly settings: HostingSettings,
    private readonly clients: AcpClientFactory,
  ) {}

  /** A trial run finds a wrong command at once, and lets clients connect without a process. */
  async onModuleInit(): Promise<void> {
    const { workspace, auth } = this.settings;
    await mkdir(workspace, { recursive: true, mode: 0o700 }).catch((error: Error) => {
      throw new SettingError(`--workspace: ${error.message}`);
    });
    const client = await this.start('trial', workspace).catch((error: Error) => {
      throw new SettingError(
        `The command after -- did not start as an ACP agent. ${error.message}`,
      );
    });
    this.greeting = client.agent!;
    await client.close();
    const offered = this.greeting.authMethods?.map(({ id }) => id) ?? [];
    if (auth !== undefined && !offered.includes(auth)) {
      throw new SettingError(`--auth: the agent's methods are ${offered.join(', ') || 'none'}.`);
    }
  }

  /** A user's folder. No two users get the same, also where file names ignore case. */
  folderOf(user: User | undefined): string {
    const { workspace } = this.settings;
    if (!user) return join(workspace, '_anonymous');
    if (/^[a-z\d][a-z\d_-]{0,63}$/.test(user.id)) return join(workspace, user.id);
    const digest = createHash('sha256').update(user.id).digest('hex').slice(0, 16);
    return join(workspace, `${user.id.replace(/\W/g, '_').slice(0, 40)}.${digest}`);
  }

  /** It gets no file or terminal handlers, which would act on this machine in the gateway's name. */
  async start(name: string, cwd: string): Promise<AcpClient> {
    const { command, args, env, auth } = this.settings;
    await mkdir(cwd, { recursive: true, mode: 0o700 });
    return this.clients.create({
      name,
      transports: [{ command, args, env, cwd }],
      auth,
      // A crash also fails the call that was waiting, and the pool logs it there.
      streamingErrorHandler: (error) =>
        this.logger.warn(`${name}: ${error.message.split('\n', 1)[0]}`),
      // During a turn, `delegate` takes these to the remote client.
      onElicitation: () => ({ action: 'decline' }),
    });
  }
}
