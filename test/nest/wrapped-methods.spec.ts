import { applyDecorators, Injectable, SetMetadata, UseGuards } from '@nestjs/common';
import { Reflector } from '@nestjs/core';
import { AcpAgent, ExtRequest, Prompt } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { converse } from '../support/app.js';

const wrapped = (original) =>
  function (this: unknown, ...args) {
    return original.apply(this, args);
  };
const Assigns = (): any => (_target, _key, descriptor) => {
  descriptor.value = wrapped(descriptor.value);
};
const Returns = (): any => (_target, _key, descriptor) => ({
  ...descriptor,
  value: wrapped(descriptor.value),
});

/** Wraps every method of a class and copies its metadata, as tracing libraries do. */
const Traced = (): ClassDecorator => (type) => {
  for (const key of Object.getOwnPropertyNames(type.prototype).slice(1)) {
    const wrapper = wrapped(type.prototype[key]);
    for (const name of Reflect.getMetadataKeys(type.prototype[key])) {
      Reflect.defineMetadata(name, Reflect.getMetadata(name, type.prototype[key]), wrapper);
    }
    type.prototype[key] = wrapper;
  }
};

const Role = (role) => SetMetadata('role', role);
const deny = { canActivate: () => false };

/** A guard that lets everybody in, and notes the role that it finds on the handler. */
function spy() {
  const roles = [];
  const canActivate = (context) =>
    roles.push(new Reflector().get('role', context.getHandler())) > 0;
  return { roles, canActivate };
}

async function rolesOfPrompt(type, guard) {
  const { peer, sessionId } = await converse([type]);
  expect(await peer.ask(sessionId, 'hello')).toBe('Hi');
  return guard.roles;
}

describe.each([
  ['assign the function', Assigns],
  ['return a descriptor', Returns],
])('between two decorators that %s, a guard and its metadata', (_how, Wrap) => {
  it('apply below the handler decorator', async () => {
    const guard = spy();
    @AcpAgent()
    class Agent {
      @Prompt() @Wrap() @UseGuards(guard) @Wrap() @Role('admin') @Wrap() prompt() {
        return 'Hi';
      }
    }
    expect(await rolesOfPrompt(Agent, guard)).toEqual(['admin']);
  });

  it('apply above it', async () => {
    const guard = spy();
    @AcpAgent()
    class Agent {
      @Wrap() @UseGuards(guard) @Wrap() @Role('admin') @Wrap() @Prompt() prompt() {
        return 'Hi';
      }
    }
    expect(await rolesOfPrompt(Agent, guard)).toEqual(['admin']);
    expect(Object.keys(Agent.prototype)).toEqual([]);
  });

  it('apply when the compiler runs the decorators without Reflect.decorate', async () => {
    const guard = spy();
    class Agent {
      prompt() {
        return 'Hi';
      }
    }
    const decorators = [Wrap(), Role('admin'), Wrap(), Prompt(), Wrap(), UseGuards(guard), Wrap()];
    const descriptor = decorators.reduceRight(
      (last, decorate) => decorate(Agent.prototype, 'prompt', last) ?? last,
      Object.getOwnPropertyDescriptor(Agent.prototype, 'prompt'),
    );
    Object.defineProperty(Agent.prototype, 'prompt', descriptor);
    AcpAgent()(Agent);
    expect(await rolesOfPrompt(Agent, guard)).toEqual(['admin']);
  });
});

it('refuses a client by a class guard between wrappers in applyDecorators()', async () => {
  @Injectable()
  class Deny {
    canActivate = deny.canActivate;
  }
  @AcpAgent()
  class Agent {
    @Prompt() @applyDecorators(Assigns(), UseGuards(Deny), Assigns()) prompt() {
      return 'Hi';
    }
  }
  const { peer, sessionId } = await converse([Agent]);
  await expect(peer.prompt(sessionId, 'hello')).rejects.toMatchObject({ code: 403 });
});

describe("a handler never gets another method's guards or metadata", () => {
  it('from its neighbours, or through a decorator that wraps the whole class', async () => {
    const guard = spy();
    @AcpAgent()
    @Traced()
    class Agent {
      @Assigns() @UseGuards(deny) @Role('before') @Assigns() before() {}
      @Assigns() @Prompt() @Assigns() @UseGuards(guard) prompt() {
        return 'Hi';
      }
      @Assigns() @UseGuards(deny) @Role('after') @Assigns() after() {}
    }
    expect(await rolesOfPrompt(Agent, guard)).toEqual([undefined]);
  });

  it('when its decorator was made earlier', async () => {
    const guard = spy();
    const [Handler, Extension] = [Prompt(), ExtRequest('_other')];
    @Injectable()
    class Other {
      @UseGuards(deny) @Role('other') route() {}
    }
    @AcpAgent()
    class Agent extends Other {
      @Assigns() @Role('above') @Extension @UseGuards(deny) other() {}
      @Role('plain') plain() {}
      @Handler @Assigns() @UseGuards(guard) prompt() {
        return 'Hi';
      }
    }
    expect(await rolesOfPrompt(Agent, guard)).toEqual([undefined]);
  });

  it('when decorators are called by hand', async () => {
    const guard = spy();
    class Agent {
      prompt() {
        return 'Hi';
      }
      other() {}
    }
    const decorate = (key, decorator) =>
      decorator(Agent.prototype, key, Object.getOwnPropertyDescriptor(Agent.prototype, key));
    decorate('prompt', Prompt());
    decorate('prompt', UseGuards(guard));
    decorate('other', Role('other'));
    AcpAgent()(Agent);
    expect(await rolesOfPrompt(Agent, guard)).toEqual([undefined]);
    expect(Object.keys(Agent.prototype)).toEqual([]);
  });
});

it('leaves Reflect.defineMetadata as it found it', async () => {
  const { defineMetadata } = Reflect;
  await Promise.resolve([Prompt(), Prompt()]);
  expect(Reflect.defineMetadata).toBe(defineMetadata);
});
