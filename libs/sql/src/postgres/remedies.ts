/** What an error's code and message say, and what to do about it. The first that matches counts. */
const REMEDIES: [RegExp, string][] = [
  [
    /SELF_SIGNED_CERT|UNABLE_TO_(VERIFY_LEAF_SIGNATURE|GET_ISSUER_CERT)/,
    "The driver checks the server's certificate, also for sslmode=require. Add sslrootcert=FILE " +
      "to the URL, with your provider's CA certificate, or set sslmode=no-verify to encrypt " +
      'without that check.',
  ],
  [
    /ERR_TLS_CERT_ALTNAME_INVALID/,
    'Use the host name that the certificate has, or check only its issuer with ' +
      'uselibpqcompat=true&sslmode=verify-ca.',
  ],
  [
    /^ENOENT .*'system'/,
    "Remove sslrootcert=system from the URL: sslmode=verify-full trusts Node's CA certificates.",
  ],
  [/does not support SSL/, 'Turn TLS on in the server, or set sslmode=disable in the URL.'],
  [
    /no encryption|SSL off|SSL required|connection is insecure/,
    'If the server takes only TLS, add sslmode=verify-full to the URL.',
  ],
  [
    /unsupported startup parameter/,
    "PgBouncer doesn't pass it on. Remove it from the URL, and set it on the role, as in " +
      'ALTER ROLE app SET search_path = acp.',
  ],
  [/statement pooling mode/, "Set PgBouncer's pool_mode to transaction or session."],
  [
    /^ERR_INVALID_URL|URI malformed/,
    'Percent-encode any #, /, ? or % in the password, and check the port.',
  ],
  [
    /^3F000/,
    'Create the schema that search_path names, and grant the role USAGE and CREATE on it.',
  ],
  [
    /^42501/,
    'The tables have to be made or upgraded. Run `nestjs-acp migrate` as a role that owns them, or ' +
      'that may create tables in the schema.',
  ],
  [/^25006/, 'The server is read-only. Name the primary in the URL, or list every host.'],
];

/** A failure to open, with what to do about it if that is known. */
export function withRemedy(cause: unknown): unknown {
  const failures = (
    cause instanceof AggregateError ? cause.errors : [cause]
  ) as NodeJS.ErrnoException[];
  const found = REMEDIES.find(([symptom]) =>
    failures.some(({ code, message }) => symptom.test(`${code} ${message}`)),
  );
  if (!found) return cause;
  return new Error(`${(cause as Error).message.replace(/\.$/, '')}. ${found[1]}`, { cause });
}
