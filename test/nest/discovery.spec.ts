import { Inject, Injectable, Module, Scope, SetMetadata, UseGuards } from '@nestjs/common';
import { Reflector, REQUEST } from '@nestjs/core';
import { AcpAgent, AcpModule, Disconnect, NewSession, Prompt, SessionId } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { converse, moduleOf, startApp } from '../support/app.js';

@Injectable()
class Policy {
  forbidden = 'forbidden';
}

@Injectable()
class WordGuard {
  constructor(@Inject(Policy) private readonly policy: Policy) {}

  canActivate(context) {
    return context.getArgByIndex(1).text !== this.policy.forbidden;
  }
}

@AcpAgent({ name: 'guarded' })
class Guarded {
  #word = 'Hi';

  @Prompt()
  @UseGuards(WordGuard)
  prompt(): string {
    return this.#word;
  }
}

/** A method decorator that replaces the function, and so loses its metadata. */
const Shout = (): MethodDecorator => (_target, _key, descriptor: any) => {
  const original = descriptor.value;
  descriptor.value = function (...args) {
    return `${original.apply(this, args)}!`;
  };
};

const binding = (target) =>
  new Proxy(target, {
    get: (_, key) =>
      key === 'prompt'
        ? () => `${target.prompt()} through the proxy`
        : typeof target[key] === 'function'
          ? target[key].bind(target)
          : target[key],
  });

class Inherited extends Guarded {}

class Overridden extends Guarded {
  override prompt() {
    return 'Overridden';
  }
}

class Redeclared extends Guarded {
  @Prompt()
  override prompt() {
    return 'Redeclared';
  }
}

@AcpAgent()
class WrappedOutside {
  @Shout() @Prompt() @UseGuards(WordGuard) prompt() {
    return 'Hi';
  }
}

@AcpAgent()
class WrappedInside {
  @Prompt() @Shout() @UseGuards(WordGuard) prompt() {
    return 'Hi';
  }
}

@AcpAgent()
@UseGuards(WordGuard)
class GuardedClass {
  @Prompt() prompt() {
    return 'Hi';
  }
}

describe('an agent is found, and its guard runs with its dependencies', () => {
  it.each([
    ['a class', [Guarded], 'Hi'],
    ['useClass', [{ provide: 'agent', useClass: Guarded }], 'Hi'],
    ['a factory', [{ provide: 'agent', useFactory: async () => new Guarded() }], 'Hi'],
    [
      'a scoped factory',
      [{ provide: Guarded, useFactory: () => new Guarded(), scope: Scope.REQUEST }],
      'Hi',
    ],
    ['a value', [{ provide: 'agent', useValue: new GuardedClass() }], 'Hi'],
    [
      'an alias',
      [
        Guarded,
        { provide: 'alias', useExisting: Guarded },
        { provide: 'same', useFactory: (it) => it, inject: [Guarded] },
      ],
      'Hi',
    ],
    ['a subclass', [Inherited], 'Hi'],
    ['an override', [Overridden], 'Overridden'],
    ['a decorated override', [Redeclared], 'Redeclared'],
    [
      'a binding proxy',
      [{ provide: 'agent', useFactory: () => binding(new Guarded()) }],
      'Hi through the proxy',
    ],
    ['a wrapper around the decorators', [WrappedOutside], 'Hi!'],
    ['a wrapper between the decorators', [WrappedInside], 'Hi!'],
  ])('behind %s', async (_, providers, said) => {
    const { peer, sessionId } = await converse([], {
      imports: [moduleOf({ imports: [moduleOf({ providers: [Policy, ...providers] })] })],
    });
    expect(await peer.ask(sessionId, 'hello')).toBe(said);
    await expect(peer.prompt(sessionId, 'forbidden')).rejects.toMatchObject({
      code: 403,
      message: 'Forbidden resource',
    });
  });

  it("gives guards the method's metadata and name, and its parameters to an override", async () => {
    const seen = [];
    const guard = {
      canActivate: (context) =>
        seen.push([
          context.getClass().name,
          context.getHandler().name,
          new Reflector().get('role', context.getHandler()),
        ]) > 0,
    };
    @AcpAgent()
    @UseGuards(guard)
    class Base {
      @Shout() @Prompt() @SetMetadata('role', 'admin') talk(@SessionId() id: string) {
        return id;
      }
    }
    class Child extends Base {
      override talk(id) {
        return `child ${id}`;
      }
    }
    const { peer, sessionId } = await converse(Child);
    expect(await peer.ask(sessionId, 'hi')).toBe(`child ${sessionId}`);
    expect(seen).toEqual([
      ['Child', 'session/new', undefined],
      ['Child', 'talk', 'admin'],
    ]);
  });
});

describe('scope', () => {
  @Injectable({ scope: Scope.REQUEST })
  class Caller {
    constructor(@Inject(REQUEST) readonly request) {}
  }

  it.each([
    ['request', Scope.REQUEST],
    ['transient', Scope.TRANSIENT],
    ['that of a dependency', undefined],
  ])('%s gives each connection its own instance', async (_, scope) => {
    const ended = [];
    @AcpAgent({ scope })
    class Counting {
      private count = 0;
      constructor(@Inject(scope === Scope.TRANSIENT ? Policy : Caller) private readonly caller) {}
      @NewSession() create() {
        this.count++;
      }
      @Prompt() prompt(_request, turn) {
        const { request = { user: turn.user, headers: { tenant: 'none' } } } = this.caller;
        return `${request.user.id} ${request.headers.tenant} ${++this.count}`;
      }
      @Disconnect() end() {
        ended.push(this.count);
      }
    }
    const { connect } = await startApp({ providers: [Counting, Caller, Policy] });
    const [ada, bob] = [
      await connect({ user: { id: 'ada' }, headers: { Tenant: 'a' } }),
      await connect({ user: { id: 'bob' }, headers: { Tenant: 'b' } }),
    ];
    const tenant = (name) => (scope === Scope.TRANSIENT ? 'none' : name);
    const session = await ada.newSession();
    expect([await ada.ask(session, '?'), await ada.ask(session, '?')]).toEqual([
      `ada ${tenant('a')} 2`,
      `ada ${tenant('a')} 3`,
    ]);
    expect(await bob.ask(await bob.newSession(), '?')).toBe(`bob ${tenant('b')} 2`);
    ada.close();
    await expect.poll(() => ended).toEqual([3]);
  });
});

describe('forRootAsync', () => {
  it('takes its options from a class', async () => {
    @Module({ providers: [Policy], exports: [Policy] })
    class PolicyModule {}
    @Injectable()
    class Options {
      constructor(@Inject(Policy) private readonly policy: Policy) {}
      createAcpOptions() {
        return { ownerOf: (user) => user[this.policy.forbidden] };
      }
    }
    const imports = [AcpModule.forRootAsync({ imports: [PolicyModule], useClass: Options })];
    const { connect } = await startApp({ acp: false, imports, providers: [Policy, Guarded] });
    expect((await connect({ user: { forbidden: 1 } })).initialized.agentInfo.name).toBe('guarded');
    await expect(connect({ user: { id: 1 } })).rejects.toThrow('`ownerOf`');
  });
});
