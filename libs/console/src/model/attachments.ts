import type { ContentBlock, PromptCapabilities } from '@agentclientprotocol/sdk';

const LARGEST = 10 * 2 ** 20;

export interface Attachment {
  block: ContentBlock;
  name: string;
  /** Its size in a message. */
  bytes: number;
}

export function attachmentOf(block: ContentBlock, name = nameOf(block)): Attachment {
  return { block, name, bytes: new Blob([JSON.stringify(block)]).size };
}

export function nameOf(block: ContentBlock): string {
  if (block.type !== 'resource') return block.type;
  const { uri } = block.resource;
  const name = uri.split('/').at(-1) || uri;
  try {
    return decodeURIComponent(name);
  } catch {
    return name;
  }
}

/** A file from the user's disk or clipboard, as the kind of block that the agent takes. */
export async function blockOf(file: File, takes: PromptCapabilities): Promise<ContentBlock> {
  if (file.size > LARGEST) throw new Error(`${file.name} is larger than 10 MiB.`);
  const mimeType = file.type;
  if (takes.image && mimeType.startsWith('image/'))
    return { type: 'image', mimeType, data: await base64Of(file) };
  if (takes.audio && mimeType.startsWith('audio/'))
    return { type: 'audio', mimeType, data: await base64Of(file) };
  if (!takes.embeddedContext) throw new Error(`The agent doesn’t take files such as ${file.name}.`);
  const about = { uri: `file:///${encodeURIComponent(file.name)}`, ...(mimeType && { mimeType }) };
  const text = await file.text();
  const isBinary = text.includes('\0') || text.includes('\uFFFD');
  return {
    type: 'resource',
    resource: { ...about, ...(isBinary ? { blob: await base64Of(file) } : { text }) },
  };
}

function base64Of(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve((reader.result as string).replace(/^.*?base64,/, ''));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}
