// The application's own services, which know nothing of ACP. Real ones would use its database.
import {
  type CanActivate,
  type ExecutionContext,
  Global,
  Injectable,
  Module,
} from '@nestjs/common';

export interface User {
  id: string;
  tenant: string;
  isManager?: boolean;
}

export interface Order {
  id: string;
  total: string;
}

@Injectable()
export class Users {
  private readonly all: User[] = [
    { id: 'ada', tenant: 'acme' },
    { id: 'max', tenant: 'acme', isManager: true },
    { id: 'mia', tenant: 'globex', isManager: true },
  ];

  findById(id: string | undefined): User | undefined {
    return this.all.find((user) => user.id === id);
  }
}

/** A stand-in for real sign-in: the token is the user's id. */
@Injectable()
export class SignedIn implements CanActivate {
  constructor(private readonly users: Users) {}

  canActivate(context: ExecutionContext): boolean {
    const request = context.switchToHttp().getRequest();
    request.user = this.users.findById(request.headers.authorization?.replace(/^Bearer /, ''));
    return request.user !== undefined;
  }
}

@Injectable()
export class Managers implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    return context.switchToHttp().getRequest().user.isManager === true;
  }
}

@Injectable()
export class Shop {
  /** The refunds, by their idempotency key. */
  readonly refunds = new Map<string, Order>();

  findOrder(text: string): Order {
    return { id: /\d+/.exec(text)?.[0] ?? '1', total: '€20' };
  }

  async refund(order: Order, key: string): Promise<void> {
    this.refunds.set(key, order);
  }
}

@Injectable()
export class Meter {
  private readonly entries = new Map<string, { tenant?: string; at: string; tokens: number }>();

  constructor(private readonly users: Users) {}

  /** An entry that is added twice counts once. */
  add(id: string, userId: string | undefined, at: string, tokens: number): void {
    this.entries.set(id, { tenant: this.users.findById(userId)?.tenant, at, tokens });
  }

  thisMonth(tenant: string): number {
    const month = new Date().toISOString().slice(0, 7);
    return [...this.entries.values()]
      .filter((entry) => entry.tenant === tenant && entry.at.startsWith(month))
      .reduce((sum, { tokens }) => sum + tokens, 0);
  }
}

@Global()
@Module({ providers: [Users, Shop, Meter], exports: [Users, Shop, Meter] })
export class ShopModule {}
