import {
  BadRequestException,
  ConflictException,
  ForbiddenException,
  HttpException,
  InternalServerErrorException,
  NotFoundException,
  ServiceUnavailableException,
  UnauthorizedException,
} from '@nestjs/common';
import { toRequestError } from '../../agent/core/failures.js';
import { ErrorCode } from '../../protocol/errors.js';
import type { Log } from '../../protocol/log.js';

const EXCEPTIONS: Partial<Record<number, typeof NotFoundException>> = {
  [ErrorCode.invalidParams]: BadRequestException,
  [ErrorCode.authRequired]: UnauthorizedException,
  [ErrorCode.notFound]: NotFoundException,
  [ErrorCode.invalidRequest]: ConflictException,
  [ErrorCode.cancelled]: ServiceUnavailableException,
  403: ForbiddenException,
  409: ConflictException,
};

/** The exception that a controller can let through. An unexpected error is logged and masked. */
export function toHttpException(error: unknown, log: Log): HttpException {
  if (error instanceof HttpException) return error;
  const cause = toRequestError(error, 'AcpSessions', log);
  const { code, message } = cause;
  const Exception = EXCEPTIONS[code];
  if (Exception) return new Exception(message, { cause });
  if (code >= 400 && code <= 499) return new HttpException(message, code, { cause });
  return new InternalServerErrorException(message, { cause });
}

/** For a `catch` that lets a missing session be `undefined`. */
export function unlessMissing(error: unknown): undefined {
  if (!(error instanceof NotFoundException)) throw error;
}
