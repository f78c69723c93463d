import { text as readAll } from 'node:stream/consumers';
import type { Acp, AcpClient, AcpSession, AcpTurn, AcpUpdate, StopReason } from 'nestjs-acp';
import { skip } from 'rxjs';
import type { ChatArguments } from '../arguments.js';
import { diagnose, Exit, report, UsageError } from '../exit.js';
import { withSessionAdvice, withSignInAdvice } from './advice.js';
import { clientFor } from './client.js';
import { Consent } from './consent.js';
import { Keyboard } from './keyboard.js';
import { Screen } from './screen.js';

const ENDINGS: Partial<Record<StopReason, string>> = {
  cancelled: 'Cancelled.',
  refusal: 'The agent declined to go on.',
  max_tokens: 'The answer was cut short at the limit of tokens.',
  max_turn_requests: 'The agent stopped at its limit of steps.',
};

const SIGNAL_CODES = { SIGHUP: 129, SIGTERM: 143 };

/** Talks to an agent: turn by turn in a terminal, or once for a prompt that is piped in. */
export async function chat(given: ChatArguments): Promise<number> {
  const piped = process.stdin.isTTY ? undefined : (await readAll(process.stdin)).trim();
  if (piped === '') throw new UsageError('The prompt on stdin is empty.');
  const screen = new Screen();
  const consent = new Consent(screen, given.yes ?? false);
  const client = await clientFor(given, consent, screen);
  try {
    return await new Chat(given, client, screen, consent).run(piped?.replaceAll('\r\n', '\n'));
  } catch (error) {
    throw withSignInAdvice(error, client, given);
  } finally {
    screen.endLine();
    consent.keyboard?.close();
    await client.close();
  }
}

class Chat {
  private session!: AcpSession;
  private turn: AcpTurn | undefined;
  /** Offers the running turn a follow-up, where the agent can steer. */
  private inject: ((content: Acp.ContentBlock[]) => Promise<boolean>) | undefined;
  private isCancelling = false;
  private quit!: (code: number) => void;

  constructor(
    private readonly given: ChatArguments,
    private readonly client: AcpClient,
    private readonly screen: Screen,
    private readonly consent: Consent,
  ) {}

  run(piped: string | undefined): Promise<number> {
    return new Promise((resolve, reject) => {
      // Every way out leads through `close()`, so that the agent's process ends too.
      this.quit = resolve;
      process.on('SIGINT', () => this.interrupt());
      for (const [signal, code] of Object.entries(SIGNAL_CODES))
        process.on(signal, () => resolve(code));
      // The reader has gone, as `head` does.
      process.stdout.on('error', () => resolve(Exit.ok));
      (piped === undefined ? this.converse() : this.answerOnce(piped)).then(resolve, reject);
    });
  }

  private async answerOnce(prompt: string): Promise<number> {
    await this.open({ showsHistory: false });
    const stopReason = await this.send(prompt);
    if (stopReason === 'end_turn') return Exit.ok;
    return stopReason === 'cancelled' ? Exit.cancelled : Exit.incomplete;
  }

  private async converse(): Promise<number> {
    const { screen } = this;
    const keyboard = new Keyboard({
      completions: () => ['help', 'mode', 'exit', ...this.commands].map((name) => `/${name}`),
      onTyping: () => screen.endLine(),
      onFollowUp: (line) => this.followUp(line.trim()),
      onInterrupt: () => this.interrupt(),
      onEnd: () => this.cancel(),
    });
    this.consent.keyboard = keyboard;
    await this.open({ showsHistory: true });
    const { title, name = 'the agent' } = this.client.agent?.agentInfo ?? {};
    screen.line(
      `Talking to ${title ?? name}. Ctrl-C cancels a turn, Ctrl-D ends, /help has more.`,
      'dim',
    );
    for (let line; (line = (await keyboard.next())?.trim()) !== undefined;) {
      const [first = '', argument] = line.split(/\s+/);
      const own = this.commands.includes(first.slice(1)) ? undefined : first;
      try {
        if (own === '/exit') break;
        else if (own === '/help') this.help();
        else if (own === '/mode') await this.switchMode(argument);
        else if (line) await this.send(line);
      } catch (error) {
        if (diagnose(error).code === Exit.unreachable && !this.isStored) throw error;
        report(withSignInAdvice(error, this.client, this.given));
      }
    }
    return Exit.ok;
  }

  private get commands(): string[] {
    return this.session?.commands.map(({ name }) => name) ?? [];
  }

  private get isStored(): boolean {
    const { loadSession, sessionCapabilities } = this.client.agent?.agentCapabilities ?? {};
    return Boolean(loadSession || sessionCapabilities?.resume);
  }

  private async open({ showsHistory }: { showsHistory: boolean }): Promise<void> {
    const { client, screen } = this;
    const { cwd, session: sessionId, mode } = this.given;
    let isShown = showsHistory;
    const show = (update: AcpUpdate): unknown =>
      this.consent.keyboard?.typed?.then(() => screen.show(update)) ?? screen.show(update);
    const options = { cwd, onUpdate: (update: AcpUpdate) => isShown && show(update) };
    const { loadSession, sessionCapabilities } = (await client.connect()).agentCapabilities ?? {};
    this.showReconnects();
    if (sessionId === undefined) this.session = await client.newSession(options);
    else {
      const resumes = sessionCapabilities?.resume && !(showsHistory && loadSession);
      const restoring = client[resumes ? 'resumeSession' : 'loadSession']({
        ...options,
        sessionId,
      });
      this.session = await restoring.catch((error: unknown) => {
        throw withSessionAdvice(error, sessionId);
      });
    }
    if (mode !== undefined) await this.switchMode(mode);
    isShown = true;
    if (this.isStored && sessionId === undefined) {
      screen.line(`To carry on later: --session ${this.session.id}`, 'dim');
    }
  }

  private showReconnects(): void {
    this.client.state$.pipe(skip(1)).subscribe((state) => {
      if (state === 'connecting') this.screen.line('Reconnecting…', 'dim');
      if (state === 'connected') this.screen.line('Reconnected.', 'green');
    });
  }

  private async send(prompt: string): Promise<StopReason> {
    this.consent.newTurn();
    this.turn = this.session.prompt(prompt, {
      collect: false,
      whenBusy: 'queue',
      onSteerable: (inject) => (this.inject = inject),
    });
    try {
      const { stopReason } = await this.turn.finally(() => this.screen.endLine());
      if (stopReason !== 'end_turn') this.screen.line(ENDINGS[stopReason] ?? stopReason, 'yellow');
      return stopReason;
    } finally {
      this.turn = this.inject = undefined;
      this.isCancelling = false;
    }
  }

  /** A line that the running turn doesn't take is the next prompt. A command always is. */
  private async followUp(text: string): Promise<boolean> {
    const { turn, inject, screen } = this;
    if (!turn || !text) return false;
    const offer = text.startsWith('/') ? undefined : inject?.([{ type: 'text', text }]);
    // If the agent refuses it, it does so again for the prompt, and that is reported.
    if (await offer?.catch(() => false)) return true;
    if (this.turn === turn && !this.isCancelling) screen.line('Queued for after this turn.', 'dim');
    return false;
  }

  /** Ctrl-C cancels the turn, or else drops the typed line, or else ends the chat. */
  private interrupt(): void {
    if (this.turn && !this.isCancelling) this.cancel();
    else if (this.turn || !this.consent.keyboard?.clearLine()) this.quit(Exit.cancelled);
  }

  private cancel(): void {
    if (!this.turn || this.isCancelling) return;
    this.isCancelling = true;
    this.turn.cancel();
  }

  private async switchMode(id: string | undefined): Promise<void> {
    const { availableModes = [], currentModeId } = this.session.modes ?? {};
    const offered = availableModes.map((mode) => mode.id);
    const list =
      offered.length > 0 ? `The modes are ${offered.join(', ')}.` : 'The agent has no modes.';
    if (id === undefined)
      return this.screen.line(currentModeId ? `${list} It is in ${currentModeId}.` : list);
    if (!offered.includes(id)) throw new UsageError(`There is no mode "${id}". ${list}`);
    await this.session.setMode(id);
  }

  private help(): void {
    for (const { name, description, input } of this.session.commands) {
      this.screen.line(`/${name}${input ? ` ${input.hint}` : ''}: ${description}`);
    }
    this.screen.line('/mode [ID]: Show the modes, or switch to one');
    this.screen.line('/exit: End the chat');
  }
}
