import { describe, expect, it } from 'vitest';
import { judge, readClaimRules } from './claims.js';

function outcome(env, claims) {
  const verdict = judge({ sub: '1', ...claims }, readClaimRules(env));
  return 'user' in verdict ? verdict.user : verdict.refusal;
}

describe('the claim that names the user', () => {
  const email = 'ada@example.com';
  const byEmail = { ACP_JWT_USER_CLAIM: 'email' };
  const trusting = { ...byEmail, ACP_JWT_TRUSTED_CLAIMS: 'name, email' };

  it.each([
    [{}, { email, email_verified: false }, /^1$/],
    [{}, { sub: 7 }, /^7$/],
    [{}, { sub: 2 ** 53 }, 'no "sub" claim'],
    [{}, { sub: '' }, 'no "sub" claim'],
    [{}, { sub: ['a'] }, 'no "sub" claim'],
    [byEmail, { email, email_verified: true }, email],
    [byEmail, { email, email_verified: 'true' }, email],
    [byEmail, { email, xms_edov: true }, email],
    [byEmail, { email, email_verified: false }, 'not verified'],
    [byEmail, { email, email_verified: 'false' }, 'not verified'],
    [byEmail, { email, email_verified: false, xms_edov: true }, 'not verified'],
    [byEmail, { email }, 'list email in ACP_JWT_TRUSTED_CLAIMS'],
    [trusting, { email }, email],
    [trusting, { email, email_verified: false }, 'not verified'],
    [{ ACP_JWT_USER_CLAIM: 'phone_number' }, { phone_number: '+47' }, 'no "phone_number_verified"'],
    [
      { ACP_JWT_USER_CLAIM: 'x/mail' },
      { 'x/mail': email, 'x/mail_verified': false },
      'not verified',
    ],
  ])('with %j and %j gives %s', (env, claims, expected) => {
    expect(outcome(env, claims)).toMatch(expected);
  });

  it.each(['preferred_username', 'name', 'nickname', 'custom:team'])(
    'is not %s, unless the operator vouches for it',
    (claim) => {
      for (const env of [{ ACP_JWT_USER_CLAIM: claim }, { ACP_JWT_REQUIRE: `${claim}=1` }]) {
        expect(() => readClaimRules(env)).toThrow(`users choose their own "${claim}"`);
        expect(outcome({ ...env, ACP_JWT_TRUSTED_CLAIMS: claim }, { [claim]: '1' })).toBe('1');
      }
    },
  );
});

describe('ACP_JWT_REQUIRE', () => {
  it.each([
    [' Everyone\r\n', {}, true],
    ['hd=example.com', { hd: 'example.com' }, true],
    ['hd=example.com', { hd: 'example.com.test' }, false],
    ['hd=undefined', {}, false],
    ['groups = dev | ops', { groups: ['sales', 'ops'] }, true],
    ['groups=dev', { groups: ['developers', ['dev']] }, false],
    ['groups=dev', { groups: 'not dev' }, false],
    ['groups=Build team', { groups: ['Build team'] }, true],
    ['scope=agents', { scope: 'openid agents' }, true],
    ['scope=agents', { scope: 'agents:read' }, false],
    ['scp=agents', { scp: ['agents'] }, true],
    ['hd=example.com, groups=dev', { hd: 'example.com', groups: ['dev'] }, true],
    ['hd=example.com, groups=dev', { hd: 'example.com', groups: [] }, false],
    ['realm_access.roles=dev', { realm_access: { roles: ['dev'] } }, true],
    ['https://example.com/staff=true', { 'https://example.com/staff': true }, true],
    ['constructor.name=Object', {}, false],
    ['email=a@example.com', { email: 'a@example.com', email_verified: true }, true],
    ['email=a@example.com', { email: 'a@example.com', email_verified: false }, false],
  ])('%j lets %j in: %s', (ACP_JWT_REQUIRE, claims, isLetIn) => {
    expect(outcome({ ACP_JWT_REQUIRE }, claims) === '1').toBe(isLetIn);
  });

  it.each(['dev', 'groups=', 'groups=a|', '=a', ',', 'everyone,hd=a'])('is not %j', (list) => {
    expect(() => readClaimRules({ ACP_JWT_REQUIRE: list })).toThrow(
      'must be everyone, or look like',
    );
  });
});
