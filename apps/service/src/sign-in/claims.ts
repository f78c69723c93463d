import { SettingError } from '../setting-error.js';

type Claims = Readonly<Record<string, unknown>>;

/** A claim, and the values of which it has to have one. */
interface Requirement {
  claim: string;
  values: string[];
}

/** Which of an issuer's users may enter, and under what name. */
export interface ClaimRules {
  /** The claim that names the user. */
  userClaim: string;
  /** All of these have to hold. Nothing, if the operator has not said who may enter. */
  required: Requirement[] | undefined;
  /** The claims that, the operator says, no user of this issuer can choose. */
  trusted: string[];
}

/** OpenID Connect's profile claims, and Cognito's own attributes, which users usually edit themselves. */
const SELF_CHOSEN =
  /^((given_|family_|middle_|nick|preferred_user)?name|profile|picture|website|gender|birthdate|zoneinfo|locale|address(\..+)?|custom:.+)$/;

/** Anybody can enter an address or a number, so these count only once the issuer has checked them. */
const NEEDS_VERIFYING = new Set(['email', 'phone_number']);

/** Lists that OAuth writes as one string. */
const SPACE_SEPARATED = new Set(['scope', 'scp']);

export function readClaimRules(env: NodeJS.ProcessEnv): ClaimRules {
  const userClaim = env.ACP_JWT_USER_CLAIM?.trim() || 'sub';
  const required = readRequired(env.ACP_JWT_REQUIRE?.trim());
  const trusted = (env.ACP_JWT_TRUSTED_CLAIMS ?? '').split(',').map((claim) => claim.trim());
  const chosen = claimsUsedBy({ userClaim, required }).find(
    (claim) => SELF_CHOSEN.test(claim) && !trusted.includes(claim),
  );
  if (chosen === undefined) return { userClaim, required, trusted };
  throw new SettingError(
    `${chosen === userClaim ? 'ACP_JWT_USER_CLAIM' : 'ACP_JWT_REQUIRE'}: with many issuers, users choose their own "${chosen}". ` +
      'Use another claim, or list it in ACP_JWT_TRUSTED_CLAIMS if only your administrators can set it.',
  );
}

/** The user that a signed token stands for, or why it lets nobody in. A reason quotes no claim's value. */
export function judge(claims: Claims, rules: ClaimRules): { user: string } | { refusal: string } {
  const { userClaim, required = [], trusted } = rules;
  const user = claimAt(claims, userClaim);
  // Larger numbers are rounded as they are parsed, and two users would become one.
  if (!Number.isSafeInteger(user) && (typeof user !== 'string' || user === ''))
    return { refusal: `it has no "${userClaim}" claim` };
  const unmet = required.find((requirement) => !meets(claims, requirement));
  if (unmet) return { refusal: `its "${unmet.claim}" claim does not fit ACP_JWT_REQUIRE` };
  for (const claim of claimsUsedBy(rules)) {
    const verdict = verdictOn(claims, claim);
    if (verdict === false) return { refusal: `its "${claim}" claim is not verified` };
    if (verdict === undefined && NEEDS_VERIFYING.has(claim) && !trusted.includes(claim)) {
      const remedy = `If your issuer checks every one, list ${claim} in ACP_JWT_TRUSTED_CLAIMS`;
      return { refusal: `it has no "${claim}_verified" claim. ${remedy}` };
    }
  }
  return { user: String(user) };
}

function readRequired(list: string | undefined): Requirement[] | undefined {
  if (!list) return undefined;
  if (list.toLowerCase() === 'everyone') return [];
  return list.split(',').map((entry) => {
    const [, claim, choices = ''] = /^\s*([^=\s]+)\s*=(.*)$/s.exec(entry) ?? [];
    const values = choices.split('|').map((value) => value.trim());
    if (claim && values.every(Boolean)) return { claim, values };
    throw new SettingError(
      `ACP_JWT_REQUIRE must be everyone, or look like hd=example.com,groups=dev|ops, and has "${entry.trim()}".`,
    );
  });
}

function claimsUsedBy({ userClaim, required = [] }: Omit<ClaimRules, 'trusted'>): string[] {
  return [userClaim, ...required.map(({ claim }) => claim)];
}

function meets(claims: Claims, { claim, values }: Requirement): boolean {
  const value = claimAt(claims, claim);
  const isList = typeof value === 'string' && SPACE_SEPARATED.has(claim);
  const held: unknown[] = isList ? value.split(' ') : [value].flat();
  return held.some((each) => isScalar(each) && values.includes(String(each)));
}

/** Whether the issuer has verified a claim, if it says. Some send a string, and Entra ID has its own name. */
function verdictOn(claims: Claims, claim: string): boolean | undefined {
  const verdict =
    claimAt(claims, `${claim}_verified`) ?? (claim === 'email' ? claims.xms_edov : undefined);
  return verdict === undefined ? undefined : verdict === true || verdict === 'true';
}

/** A name may have dots, as a URL does, or be a path, as Keycloak's `realm_access.roles` is. */
function claimAt(claims: Claims, name: string): unknown {
  const field = (parent: unknown, key: string): unknown =>
    typeof parent === 'object' && parent !== null && Object.hasOwn(parent, key)
      ? (parent as Claims)[key]
      : undefined;
  return field(claims, name) ?? name.split('.').reduce<unknown>(field, claims);
}

function isScalar(value: unknown): value is string | number | boolean {
  return ['string', 'number', 'boolean'].includes(typeof value);
}
