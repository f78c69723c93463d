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
import type { Call } from '../../agent/connection/call.js';
import type { Core, Invoke } from '../../agent/definition/definition.js';
import { publicError } from '../../agent/failures.js';
import { ErrorCode } from '../../protocol/errors.js';
import { type AcpExecutionContext, CallExecutionContext } from './acp-execution-context.js';
import { INERT_RESPONSE } from './request-view.js';
import type { Route } from './route.js';

/**
 * Runs a call through guards, interceptors, pipes and filters, in Nest's order. Nest's own runner
 * for foreign contexts can't give them a request, and turns a filter's error into a success.
 */
export async function runRoute(
  route: Route,
  instance: object,
  call: Call,
  core: Core,
): Promise<unknown> {
  const context = new CallExecutionContext(call, route.type, route.carrier);
  const handler: Invoke | undefined = route.call && (() => callHandler(route, instance, context));
  try {
    for (const guard of route.guards) {
      const verdict = guard.canActivate(context);
      if (verdict !== true && !(await isAllowed(verdict)))
        throw new ForbiddenException('Forbidden resource');
    }
  } catch (error) {
    const { connection } = call;
    if (connection.user && publicError(error)?.code === ErrorCode.authRequired) {
      connection.refuse('a guard no longer accepts the user', call);
    }
    return filter(route, error, context);
  }
  try {
    if (route.interceptors.length === 0) return await core(call, handler);
    return await lastOf(intercept(route, 0, context, () => core(call, handler)));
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

function callHandler(route: Route, instance: object, context: AcpExecutionContext): unknown {
  const args = route.params.map((param) => param.extract(context));
  const isPlain =
    route.pipes.length === 0 &&
    route.params.every(({ pipes, metadata }) => pipes.length === 0 && metadata?.type !== 'custom');
  return isPlain ? route.call!(instance, args) : callWithPipes(route, instance, args);
}

async function callWithPipes(route: Route, instance: object, args: unknown[]): Promise<unknown> {
  const piped = route.params.map(async ({ metadata, pipes }, index) => {
    let value: unknown = await args[index];
    if (!metadata) return value;
    for (const pipe of [...route.pipes, ...pipes]) value = await pipe.transform(value, metadata);
    return value;
  });
  return route.call!(instance, await Promise.all(piped));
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
