import { signal } from '@preact/signals';
import { RequestError } from 'nestjs-acp/browser';
import { within } from '#portable';
import { deleteBelongings } from './belongings.js';
import { AUTH_REQUIRED, PASSING } from './errors.js';
import { Link } from './link.js';
import { forgetWriting, remembered } from './remembered.js';
import { announceSignOut, obeySignOut } from './sign-outs.js';
import { Workspace } from './workspace.js';

const POLL_MS = 4000;
const LOGOUT_MS = 2000;
/** The answers to a load that don't say whose the session is. */
const UNDECIDED = [AUTH_REQUIRED, ...PASSING];

/** The page's state, and who is using it. */
export class AgentConsole {
  /** Kept for this tab only. */
  readonly token = remembered(sessionStorage, 'token');
  readonly link = new Link(() => void this.enter());
  private readonly space = signal(new Workspace(this.link));
  /** Set from a change of credentials until it is known whether the user is still the same. */
  private readonly isUserInDoubt = remembered(sessionStorage, 'doubt');
  /** The tag of the user whose writing the tab has. */
  private readonly writer = remembered(sessionStorage, 'user');

  get workspace(): Workspace {
    return this.space.value;
  }

  get agentName(): string {
    const info = this.link.greeting?.agentInfo;
    return info?.title || info?.name || 'the agent';
  }

  /** What the server or the agent said when it asked who is there. */
  get signInReason(): string | undefined {
    const problem = this.link.problem.value;
    return problem?.reason === 'token'
      ? problem.message
      : this.link.state.value?.authError?.message;
  }

  /** Whether the server refuses whoever is here. Nothing of the user before them may then show. */
  get isLocked(): boolean {
    return this.signInReason !== undefined || this.link.problem.value?.reason === 'forbidden';
  }

  /** Whether `link.belongings` are known to be those of whoever is here. */
  get knowsUser(): boolean {
    return Boolean(this.link.greeting) && !this.isLocked && !this.isUserInDoubt.value;
  }

  get canSignOut(): boolean {
    const hasSignedIn = this.isLocked ? this.writer.value : this.link.capabilities.auth?.logout;
    return Boolean(this.token.value || hasSignedIn);
  }

  start(): void {
    const leaveIfSignedOut = (): void => {
      if (obeySignOut()) this.leave();
    };
    addEventListener('storage', leaveIfSignedOut);
    addEventListener('pageshow', leaveIfSignedOut);
    addEventListener('hashchange', () => void this.enter());
    // No message tells a client of the sessions that others create or delete.
    const poll = (): void => void this.poll();
    setInterval(poll, POLL_MS);
    addEventListener('focus', poll);
    document.addEventListener('visibilitychange', poll);
    this.link.connect(this.token.value);
  }

  useToken(typed: string): void {
    const token = typed.trim().replace(/^Bearer\s+/i, '');
    if (token === this.token.value && !this.link.agent) return this.link.tryAgain();
    if (token !== this.token.value) this.isUserInDoubt.value = 'yes';
    this.token.value = token;
    this.changeWorkspace();
    this.link.connect(token);
  }

  signIn(methodId: string): Promise<void> {
    return this.workspace.attempt('signIn', async (agent) => {
      await agent.authenticate(methodId);
      this.link.state.value = agent.getSnapshot();
      if (this.link.hasStore) {
        this.isUserInDoubt.value = 'yes';
        this.changeWorkspace();
      }
      await this.enter();
    });
  }

  async signOut(): Promise<void> {
    const { workspace, link } = this;
    workspace.alert.clear();
    if (link.capabilities.auth?.logout) {
      await within(
        LOGOUT_MS,
        workspace.attempt('signIn', (agent) => agent.request('logout')),
      );
    }
    deleteBelongings(this.writer.value);
    announceSignOut();
    obeySignOut();
    this.leave();
    if (workspace.alert.text) this.workspace.alert.raise('signIn', workspace.alert.text);
  }

  private leave(): void {
    this.token.value = '';
    this.workspace.close();
    this.link.connect('');
    this.forgetUser();
  }

  private async enter(): Promise<void> {
    this.compareTags();
    const { workspace } = this;
    await workspace.attempt('signIn', async (agent) => {
      if (!this.isUserInDoubt.value) return;
      // A renewed token keeps what was written, if the store shows that the session is its user's.
      const { id, cwd } = this.link.belongings.addressed;
      const loading = id && this.link.hasStore ? agent.loadSession(id, { cwd }) : undefined;
      const isSame = await loading?.catch((error: unknown) => {
        if (!(error instanceof RequestError) || UNDECIDED.includes(error.code)) throw error;
      });
      if (workspace !== this.workspace) return;
      if (isSame) this.isUserInDoubt.value = '';
      else this.forgetUser(!this.link.hasStore);
    });
    if (this.isUserInDoubt.value) return;
    this.writer.value ||= this.link.userTag;
    await this.workspace.enter();
  }

  /** A cookie can change the user without the page's doing. */
  private compareTags(): void {
    const { agent, userTag, hasStore } = this.link;
    if (!agent || !this.writer.value) return;
    if (userTag === this.writer.value) this.isUserInDoubt.value = '';
    else if (userTag) this.forgetUser();
    else if (hasStore) this.isUserInDoubt.value = 'yes';
  }

  private async poll(): Promise<void> {
    const { log } = this.link;
    if (document.hidden || log.isPolling || this.signInReason !== undefined) return;
    log.isPolling = true;
    await this.workspace.refresh(true);
    log.isPolling = false;
  }

  private forgetUser(keepsAddress = false): void {
    this.isUserInDoubt.value = this.writer.value = '';
    forgetWriting();
    this.link.reloadBelongings();
    if (!keepsAddress) history.replaceState(null, '', '#');
    this.changeWorkspace();
  }

  /** Whoever comes next may be another user, so nothing of the one before stays on screen. */
  private changeWorkspace(): void {
    this.workspace.close();
    this.space.value = new Workspace(this.link);
    this.link.log.clear();
  }
}
