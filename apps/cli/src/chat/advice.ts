import type { AcpClient } from 'nestjs-acp';
import type { ChatArguments } from '../arguments.js';
import { AdvisedError, AUTH_REQUIRED, isNotFound } from '../exit.js';

/** Says how to sign in, if that is what the agent asks for. */
export function withSignInAdvice(
  error: unknown,
  client: AcpClient,
  { auth }: ChatArguments,
): unknown {
  if ((Object(error) as { code?: unknown }).code !== AUTH_REQUIRED) return error;
  const methods = (client.agent?.authMethods ?? [])
    .filter((method) => !('type' in method && method.type === 'terminal'))
    .map(({ id, name }) => `${id} (${name})`)
    .join(', ');
  if (!methods) return new AdvisedError(error, 'Sign in with the agent itself, and try again.');
  const failed = auth ? `Signing in with ${auth} was not enough. ` : '';
  return new AdvisedError(error, `${failed}Pass --auth with one of its methods: ${methods}.`);
}

/** Says which session is missing, if loading it failed for that. */
export function withSessionAdvice(error: unknown, sessionId: string): unknown {
  if (!isNotFound(error)) return error;
  const advice = `--session: the agent has no session "${sessionId}" for you. Leave it out to start a new one.`;
  return new AdvisedError(error, advice);
}
