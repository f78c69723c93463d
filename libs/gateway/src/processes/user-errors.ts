import { Logger } from '@nestjs/common';
import { AcpConnectionError, ErrorCode, RequestError } from 'nestjs-acp';
import { hasCode } from '#portable';

const TOO_MANY = 429;

export function allBusy(maxProcesses: number): RequestError {
  return new RequestError(
    TOO_MANY,
    `All of the hosted agents are busy: the limit is maxProcesses or --max-processes (${maxProcesses}). Try again soon.`,
  );
}

export function closed(): RequestError {
  return new RequestError(ErrorCode.internal, 'The hosted agent is closed.');
}

export function erased(): RequestError {
  return new RequestError(ErrorCode.internal, "This user's files are being erased. Try again.");
}

export function stopped(reason: string): RequestError {
  return new RequestError(ErrorCode.internal, `The hosted agent was stopped: ${reason}.`);
}

/** What the remote user learns of a failure. The command line and the agent's stderr go to the log. */
export function forUser(error: unknown): unknown {
  if (error instanceof AcpConnectionError) {
    Logger.error(error.message, undefined, 'Hosting');
    const message = 'The hosted agent stopped, or could not start. Try again to restart it.';
    return new RequestError(ErrorCode.internal, message);
  }
  if (!hasCode(error, ErrorCode.authRequired)) return error;
  // With its own code, the editor would ask its user to sign in to this service.
  Logger.error(`The hosted agent wants to sign in: ${error.message}`, undefined, 'Hosting');
  const message =
    'The hosted agent is not signed in. Its operator has to give it --key, --env or --auth.';
  return new RequestError(ErrorCode.internal, message);
}
