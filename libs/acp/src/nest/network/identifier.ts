import { type CanActivate, HttpException, type Type } from '@nestjs/common';
import type { ModuleRef, ModulesContainer } from '@nestjs/core';
import type { ConnectionRequest } from '../../agent/api/context.js';
import { messageOf } from '../../protocol/errors.js';
import { type Log, stackOf } from '../../protocol/log.js';
import type { AcpModuleOptions } from '../acp.options.js';
import { httpContext, type InstanceWrapper, loadEnhancer } from '../nest-internals.js';
import { resolveScoped } from '../pipeline/agent-pipeline.js';
import { instanceOrScoped, Scoped } from '../pipeline/enhancer-loader.js';
import { INERT_RESPONSE } from '../pipeline/request-view.js';
import { isAllowed } from '../pipeline/run-route.js';
import { outageOf, unauthorized } from './exchange.js';

/**
 * Gives a request's user, or throws a 401, or the 5xx that says that it can't tell at the moment.
 * A guard may let a request pass with no user.
 */
export type Identifier = (request: ConnectionRequest) => Promise<unknown>;

interface Container {
  modules: ModulesContainer;
  moduleRef: ModuleRef;
  log: Log;
  problems: string[];
}

export async function createIdentifier(
  identify: NonNullable<AcpModuleOptions['identify']>,
  container: Container,
): Promise<Identifier> {
  const isGuard = 'canActivate' in Object(identify.prototype) || /^class\b/.test(String(identify));
  const find = isGuard
    ? await fromGuard(identify as Type<CanActivate>, container)
    : fromFunction(identify as Identifier);
  const reported = new Set<unknown>();
  return async (request) => {
    try {
      return await find(request);
    } catch (error) {
      // A bug must show, but the message of a verifier may quote the token.
      // Once for each kind, or anybody could fill the log with bad tokens.
      const { name } = Object(error) as Partial<Error>;
      const outage = outageOf(error);
      const isRefusal = error === NO_USER || (error instanceof HttpException && !outage);
      if (!isRefusal && !reported.has(name)) {
        reported.add(name);
        const frames = stackOf(error)
          .split('\n')
          .filter((line) => /^\s+at /.test(line));
        container.log.warn(
          [
            `\`identify\` threw ${name}, which is a ${outage?.status ?? 401}. More of this kind are not logged.`,
            ...frames.slice(0, 3),
          ].join('\n'),
        );
      }
      throw outage ?? unauthorized();
    }
  };
}

const NO_USER = new Error('No user');

function fromFunction(identify: Identifier): Identifier {
  return async (request) => {
    const user = await identify(request);
    if (!user) throw NO_USER;
    return user;
  };
}

async function fromGuard(
  type: Type<CanActivate>,
  { modules, moduleRef, problems }: Container,
): Promise<Identifier> {
  const wrapper = await findGuard(type, modules, problems);
  const found = wrapper && instanceOrScoped(wrapper);
  return async (request) => {
    const guard =
      found instanceof Scoped
        ? (await resolveScoped(moduleRef, request, [found])).get(found)
        : found;
    const context = httpContext(request, INERT_RESPONSE, type, function identify() {});
    if (!(await isAllowed((guard as CanActivate).canActivate(context)))) throw NO_USER;
    return request.user as unknown;
  };
}

/** The guard where the application provides it, or else in the first module that has what it needs. */
async function findGuard(
  type: Type,
  modules: ModulesContainer,
  problems: string[],
): Promise<InstanceWrapper | undefined> {
  for (const module of modules.values()) {
    const wrapper = module.providers.get(type) ?? module.injectables.get(type);
    if (wrapper) return wrapper;
  }
  let failure: unknown;
  for (const module of modules.values()) {
    try {
      return await loadEnhancer(module, type, 'guard');
    } catch (error) {
      failure = error;
    }
  }
  problems.push(
    `AcpModule: the \`identify\` guard ${type.name} can't run. ${messageOf(failure).split('\n')[0]} ` +
      'Add it to the `providers` of a module that has its dependencies.',
  );
  return undefined;
}
