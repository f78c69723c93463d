import type { Message, Part } from '@a2a-js/sdk';
import type { Acp, ContentBlock } from 'nestjs-acp';
import { CAPABILITY_OF_BLOCK } from '#portable';
import { blockOfPart, partOfBlock } from '../../content.js';
import { dataBlock, dataIn } from '../../data-block.js';
import { type A2aPart, ROLE_USER, toPart } from '../../message.js';
import { type TaskKey, taskIdOf } from './ids.js';
import type { ServerSdk } from './sdk.js';

export const ROLE_AGENT: Message['role'] = 2;

/** A message's parts as a prompt. It throws the protocol's error for one that the agent doesn't take. */
export function promptOf(
  sdk: ServerSdk,
  { parts, messageId }: Message,
  takes: Acp.PromptCapabilities,
): ContentBlock[] {
  return parts.map((part, index) => {
    const block = blockOfPart(part, messageId)!;
    const needed = CAPABILITY_OF_BLOCK[block.type];
    if (needed && !takes[needed]) {
      throw new sdk.ContentTypeNotSupportedError(
        `parts[${index}] is a file of the type "${part.mediaType || 'unknown'}". ` +
          `This agent takes: ${inputModesOf(takes).join(', ')}.`,
      );
    }
    const { content } = part;
    return content?.$case === 'data' ? dataBlock(content.value as object) : block;
  });
}

export function inputModesOf({ image, audio, embeddedContext }: Acp.PromptCapabilities): string[] {
  const files = [image && 'image/*', audio && 'audio/*', embeddedContext && 'text/*'];
  const all = ['text/plain', 'application/json', ...files, embeddedContext && 'application/*'];
  return all.filter((mode) => typeof mode === 'string');
}

/** What a stored block is in A2A. One that makes no sense is left out, or its task could never be read. */
export function partsOf(block: ContentBlock): Part[] {
  const data = dataIn(block);
  try {
    return [toPart(data === undefined ? partOfBlock(block) : { data })];
  } catch {
    return [];
  }
}

export function messageOf(
  key: TaskKey,
  from: 'user' | 'agent',
  messageId: string,
  parts: readonly A2aPart[],
): Message {
  return {
    messageId,
    contextId: key.contextId,
    taskId: taskIdOf(key),
    role: from === 'user' ? ROLE_USER : ROLE_AGENT,
    parts: parts.map(toPart),
    metadata: undefined,
    extensions: [],
    referenceTaskIds: [],
  };
}
