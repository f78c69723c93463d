import type {
  ArgumentMetadata,
  CanActivate,
  ExceptionFilter,
  NestInterceptor,
  PipeTransform,
  Type,
} from '@nestjs/common';
import type { AcpExecutionContext } from './acp-execution-context.js';

export interface Enhancers {
  guards: CanActivate[];
  pipes: PipeTransform[];
  interceptors: NestInterceptor[];
  filters: ExceptionFilter[];
}

/** One argument of a handler. */
export interface Param {
  extract(context: AcpExecutionContext): unknown;
  /** What pipes are told. Without it, none runs. */
  metadata?: ArgumentMetadata;
  pipes: PipeTransform[];
  /** Whether it is a prompt's whole request or its blocks, so that its pipes may rewrite the prompt. */
  holds?: 'request' | 'prompt';
}

/** How one method of an agent is called. Until it is bound, a `Scoped` stands for a scoped enhancer. */
export interface Route extends Enhancers {
  type: Type;
  /** What enhancers get as the handler: a function with the method's name and all its metadata. */
  carrier: () => void;
  params: Param[];
  /** Missing for a method that the framework answers by itself. */
  call?(this: void, instance: object, args: unknown[]): unknown;
}
