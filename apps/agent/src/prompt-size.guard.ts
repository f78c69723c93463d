import {
  type CanActivate,
  type ExecutionContext,
  Injectable,
  PayloadTooLargeException,
} from '@nestjs/common';
import { AcpExecutionContext, type PromptRequest } from 'nestjs-acp';

const MOST_BLOCKS = 1000;

/** An ordinary Nest guard. It refuses a prompt with more attachments than anybody means to send. */
@Injectable()
export class PromptSizeGuard implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    const { prompt } = AcpExecutionContext.create(context).getParams<PromptRequest>();
    if (prompt.length <= MOST_BLOCKS) return true;
    throw new PayloadTooLargeException(
      `A prompt may have ${MOST_BLOCKS} blocks, and this has ${prompt.length}.`,
    );
  }
}
