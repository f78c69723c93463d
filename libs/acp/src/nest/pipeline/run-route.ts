import { AsyncResource } from 'node:async_hooks';
import {
  type CanActivate,
  type ExecutionContext,
  ForbiddenException,
  type Type,
} from '@nestjs/common';
import { FILTER_CATCH_EXCEPTIONS } from '@nestjs/common/constants.js';
import { BaseExceptionFilter } from '@nestjs/core';
import { defer, isObservable, lastValueFrom, mergeAll, type Observable } from 'rxjs';
import type { Core, Invocation } from '../../agent/definition/definition.js';
import { publicError } from '../../agent/core/failures.js';
import { ErrorCode } from '../../protocol/errors.js';
import { CallExecutionContext } from './acp-execution-context.js';
import { handlerOf } from './piped-handler.js';
import { INERT_RESPONSE } from './request-view.js';
import type { Route } from './route.js';
import { guardsToRun } from './skipped-guards.js';

/**
 * Runs a call through guards, interceptors, pipes and filters, in Nest's order. Nest's own runner
 * for foreign contexts can't give them a request, and turns a filter's error into a success.
 */
export async function runRoute(
  route: Route,
  instance: object,
  call: Invocation,
  core: Core,
): Promise<unknown> {
  const context = new CallExecutionContext(call, route.type, route.carrier);
  const handler = handlerOf(route, instance, context);
  try {
    const { isTrusted, httpRequest } = call.caller;
    for (const guard of isTrusted ? [] : guardsToRun(route.guards, httpRequest)) {
      const verdict = guard.canActivate(context);
      if (verdict !== true && !(await isAllowed(verdict)))
        throw new ForbiddenException('Forbidden resource');
    }
  } catch (error) {
    const { caller } = call;
    if (caller.user && publicError(error)?.code === ErrorCode.authRequired) {
      caller.refuse('a guard no longer accepts the user', call);
    }
    return filter(route, error, context);
  }
  try {
    if (route.interceptors.length === 0 || call.skipsInterceptors) return await core(handler);
    return await lastOf(intercept(route, 0, context, () => core(handler)));
  } catch (error) {
    if (call.aborted) throw error;
    return filter(route, error, context);
  }
}

export async function isAllowed(verdict: ReturnType<CanActivate['canActivate']>): Promise<boolean> {
  return Boolean(await lastOf(await verdict));
}

function lastOf(value: unknown): unknown {
  return isObservable(value) ? lastValueFrom(value, { defaultValue: undefined }) : value;
}

function intercept(
  route: Route,
  index: number,
  context: ExecutionContext,
  work: () => unknown,
): Observable<unknown> {
  const interceptor = route.interceptors[index];
  // Bound, so that what an interceptor put into AsyncLocalStorage is there when it is subscribed to.
  if (!interceptor) return defer(AsyncResource.bind(async () => await work()));
  const next = { handle: () => intercept(route, index + 1, context, work) };
  return defer(AsyncResource.bind(async () => await interceptor.intercept(context, next))).pipe(
    mergeAll(),
  );
}

async function filter(
  { filters }: Route,
  error: unknown,
  context: ExecutionContext,
): Promise<unknown> {
  const chosen = filters.findLast(({ constructor }) => {
    const types = (Reflect.getMetadata(FILTER_CATCH_EXCEPTIONS, constructor) as Type[]) ?? [];
    return types.length === 0 || types.some((type) => error instanceof type);
  });
  let result: unknown;
  try {
    result = await lastOf(await chosen?.catch(error, context));
  } catch (thrown) {
    // Nest's default filter only writes the error to an HTTP response, which a call doesn't have.
    if (thrown instanceof TypeError && chosen instanceof BaseExceptionFilter) throw error;
    // A filter that was written for HTTP breaks with a TypeError, which must not hide the real error.
    if (thrown instanceof TypeError && thrown !== error) thrown.cause ??= error;
    throw thrown;
  }
  if (result === undefined || result === INERT_RESPONSE) throw error;
  if (result instanceof Error) throw result;
  return result;
}
