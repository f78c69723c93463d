import { setTimeout as sleep } from 'node:timers/promises';
import { Logger, ServiceUnavailableException } from '@nestjs/common';
import type * as Jose from 'jose';
import { type ClaimRules, judge } from './claims.js';

/** Which JWTs a service takes. */
export interface JwtSettings extends ClaimRules {
  issuer: string;
  audience: string;
  jwksUrl: URL;
}

/** The keys are fetched at most this often, whatever tokens are sent. */
const FETCH_INTERVAL_MS = 1000;
/** How far the issuer's clock may be ahead of ours. A token's expiry gets no such grace. */
const CLOCK_SKEW_S = 60;

/** Checks JWTs against the issuer's published keys. */
export class JwtVerifier {
  private readonly logger = new Logger('Service');
  private readonly keys: ReturnType<typeof Jose.createRemoteJWKSet>;
  private readonly reported = new Set<string>();
  private fetching: Promise<void> | undefined;
  private nextFetch = 0;
  private isDown = false;

  private constructor(
    private readonly jose: typeof Jose,
    private readonly settings: JwtSettings,
  ) {
    // In its own cooldown, jose would refuse a key that has just been rotated in.
    this.keys = jose.createRemoteJWKSet(settings.jwksUrl, { cooldownDuration: Infinity });
  }

  static async create(settings: JwtSettings): Promise<JwtVerifier> {
    return new JwtVerifier(await import('jose'), settings);
  }

  /** Gives nothing for a bad token, and throws a 503 if the keys that it needs can't be fetched. */
  async userOf(token: string): Promise<string | undefined> {
    if (token.split('.').length !== 3) return undefined;
    try {
      const claims = await this.verify(token, (header, input) => this.keyFor(header, input));
      if ((claims.exp ?? 0) * 1000 <= Date.now()) return undefined;
      const verdict = judge(claims, this.settings);
      if ('user' in verdict) return verdict.user;
      this.reportOnce(verdict.refusal);
    } catch (error) {
      if (error instanceof ServiceUnavailableException) throw error;
      const { code, name, claim } = error as Partial<Jose.errors.JWTClaimValidationFailed>;
      this.reportOnce(claim ? `its "${claim}" claim does not fit` : String(code ?? name));
    }
    return undefined;
  }

  private async verify(token: string, key: Jose.JWTVerifyGetKey): Promise<Jose.JWTPayload> {
    const { issuer, audience: ours } = this.settings;
    // Cognito's access tokens name their client in place of an audience. The signature covers that too.
    const { aud, client_id, token_use } = this.jose.decodeJwt(token);
    const isOurClient = aud === undefined && token_use === 'access' && client_id === ours;
    const audience = isOurClient ? undefined : ours;
    const rules = { issuer, audience, requiredClaims: ['exp'], clockTolerance: CLOCK_SKEW_S };
    try {
      return (await this.jose.jwtVerify(token, key, rules)).payload;
    } catch (error) {
      if (!(error instanceof this.jose.errors.JWKSMultipleMatchingKeys)) throw error;
      // The token names no key, and the issuer has several.
      for await (const candidate of error) {
        const claims = await this.verify(token, () => candidate).catch(() => undefined);
        if (claims) return claims;
      }
      throw error;
    }
  }

  private async keyFor(...wanted: Parameters<Jose.JWTVerifyGetKey>): Promise<Jose.CryptoKey> {
    if (this.keys.fresh) {
      try {
        return await this.keys(...wanted);
      } catch (error) {
        if (!(error instanceof this.jose.errors.JWKSNoMatchingKey)) throw error;
      }
    }
    await (this.fetching ??= this.fetchKeys().finally(() => (this.fetching = undefined)));
    return this.keys(...wanted);
  }

  private async fetchKeys(): Promise<void> {
    await sleep(Math.max(0, this.nextFetch - performance.now()));
    try {
      await this.keys.reload();
      if (this.isDown) this.logger.log('ACP_JWKS_URL answers again.');
      this.isDown = false;
    } catch (error) {
      const { message, cause } = error as Error;
      const reason = cause instanceof Error ? `${message} (${cause.message})` : message;
      if (!this.isDown) this.logger.error(`ACP_JWKS_URL: the keys can't be fetched. ${reason}`);
      this.isDown = true;
      throw new ServiceUnavailableException("The keys for signing in can't be fetched.");
    } finally {
      this.nextFetch = performance.now() + FETCH_INTERVAL_MS;
    }
  }

  /** A wrong setting must show, and nobody may fill the log with bad tokens. */
  private reportOnce(reason: string): void {
    if (this.reported.has(reason)) return;
    this.reported.add(reason);
    this.logger.warn(`A JWT was refused: ${reason}. More of this kind are not logged.`);
  }
}
