import { readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { SettingError } from '../setting-error.js';
import { TokenList } from './tokens.js';

const SETTING = 'ACP_TOKENS_FILE';
/** A file that is written in place is empty or cut for a moment, which must sign nobody out. */
const SETTLE_MS = 200;
const WATCH_MS = 1000;

/** Bearer tokens in a file, which is read again whenever a token is checked. */
export class TokensFile {
  private readonly logger = new Logger('Service');
  private text: string;
  private tokens: TokenList;
  private reading: Promise<void> | undefined;
  private isUnreadable = false;
  private onRevoked: ((user: string) => void) | undefined;

  /** Throws for anything that is wrong with the file. Later, a wrong line costs only its own token. */
  constructor(readonly path: string) {
    try {
      this.text = readFileSync(path, 'utf8');
    } catch (error) {
      throw new SettingError(`${SETTING}: ${(error as Error).message}`);
    }
    this.tokens = parse(this.text, (error) => {
      throw error;
    });
  }

  async userOf(token: string): Promise<string | undefined> {
    await this.refresh();
    return this.tokens.userOf(token);
  }

  /** Tells of each user who loses their last token here, until the function that this gives is called. */
  watch(onRevoked: (user: string) => void): () => void {
    this.onRevoked = onRevoked;
    const timer = setInterval(() => void this.refresh(), WATCH_MS).unref();
    return () => clearInterval(timer);
  }

  private refresh(): Promise<void> {
    return (this.reading ??= this.reread().finally(() => (this.reading = undefined)));
  }

  private async reread(): Promise<void> {
    try {
      const text = await readFile(this.path, 'utf8');
      this.isUnreadable = false;
      if (text === this.text) return;
      await sleep(SETTLE_MS);
      if (text !== (await readFile(this.path, 'utf8'))) return await this.reread();
      const before = this.tokens.owners();
      this.text = text;
      this.tokens = parse(text, ({ message }) => this.logger.error(`${message} It is left out.`));
      this.logger.log(`${SETTING} has changed. Its tokens: ${this.tokens.size}`);
      const now = this.tokens.owners();
      for (const user of before) if (!now.has(user)) this.onRevoked?.(user);
    } catch (error) {
      if (!this.isUnreadable)
        this.logger.error(`${SETTING}: ${(error as Error).message}. Its last tokens still hold.`);
      this.isUnreadable = true;
    }
  }
}

function parse(text: string, report: (error: SettingError) => void): TokenList {
  const tokens = new TokenList();
  for (const [index, line] of text.split('\n').entries()) {
    if (line.trim().startsWith('#')) continue;
    for (const entry of line.split(',').filter((each) => each.trim())) {
      try {
        tokens.add(entry.trim(), SETTING, `line ${index + 1}`);
      } catch (error) {
        report(error as SettingError);
      }
    }
  }
  return tokens;
}
