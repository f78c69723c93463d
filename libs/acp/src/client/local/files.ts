import { constants } from 'node:fs';
import { type FileHandle, mkdir, open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { invalidParams, messageOf } from '../../protocol/errors.js';
import { RequestError } from '../../protocol/sdk.js';
import type { FileHandlers } from '../api/handlers.js';
import { checkOptionNames, type OptionNames } from '../api/option-names.js';
import { LinePicker, type LineRange } from './lines.js';
import { isMissing, resolveInRoots } from './roots.js';

/** Options for {@link localFiles}. */
export interface LocalFilesOptions {
  /**
   * What reading a missing file gives: the error -32002, or empty text, without which Gemini CLI
   * can't create files. Default: `'error'`.
   */
  missing?: 'error' | 'empty';
  /** Offers no writing. Default: `false`. */
  readOnly?: boolean;
  /** The most that one read returns. A larger file can be read in ranges of lines. Default: 16 MiB. */
  maxBytes?: number;
}

const OPTIONS: OptionNames<LocalFilesOptions> = { missing: true, readOnly: true, maxBytes: true };

// The path has been resolved, so a link found now was put there since. A FIFO must not block.
const SAFELY = constants.O_NOFOLLOW | constants.O_NONBLOCK;

/**
 * Serves file requests from this machine's disk, inside the session's `cwd` and additional
 * directories. It is no sandbox: an agent's own process can reach the disk without asking.
 */
export function localFiles(options: LocalFilesOptions = {}): FileHandlers {
  checkOptionNames('localFiles()', options, OPTIONS);
  const { missing, readOnly, maxBytes = 16 * 1024 * 1024 } = options;

  const readTextFile: FileHandlers['readTextFile'] = async (request, context) => {
    const path = await resolveInRoots(request.path, context);
    try {
      const read = (file: FileHandle): Promise<string> => readLines(file, request, maxBytes);
      return { content: await withFile(path, constants.O_RDONLY, read) };
    } catch (error) {
      if (!isMissing(error)) throw failure('read', request.path, error);
      if (missing === 'empty') return { content: '' };
      throw RequestError.resourceNotFound(request.path);
    }
  };

  const writeTextFile: FileHandlers['writeTextFile'] = async (request, context) => {
    const path = await resolveInRoots(request.path, context);
    try {
      await mkdir(dirname(path), { recursive: true });
      const flags = constants.O_WRONLY | constants.O_CREAT | constants.O_TRUNC;
      await withFile(path, flags, (file) => file.writeFile(request.content));
    } catch (error) {
      throw failure('write', request.path, error);
    }
  };

  return readOnly ? { readTextFile } : { readTextFile, writeTextFile };
}

async function withFile<T>(
  path: string,
  flags: number,
  use: (file: FileHandle) => Promise<T>,
): Promise<T> {
  const file = await open(path, flags | SAFELY);
  try {
    if (!(await file.stat()).isFile()) throw new Error('it is not a regular file');
    return await use(file);
  } finally {
    await file.close();
  }
}

async function readLines(file: FileHandle, range: LineRange, maxBytes: number): Promise<string> {
  const lines = new LinePicker(range);
  // An agent writes back what it has read, so a byte that was replaced here would be lost.
  const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
  let content = '';
  let bytes = 0;
  for await (const piece of file.createReadStream({ autoClose: false })) {
    const picked = lines.pick(decoder.decode(piece as Buffer, { stream: true }));
    content += picked;
    bytes += Buffer.byteLength(picked);
    if (bytes > maxBytes) {
      throw new Error(`it is larger than maxBytes (${maxBytes}); ask for fewer lines`);
    }
    if (lines.isDone) return content;
  }
  return content + decoder.decode();
}

function failure(action: string, path: string, error: unknown): RequestError {
  const isEncoding = (error as NodeJS.ErrnoException).code === 'ERR_ENCODING_INVALID_ENCODED_DATA';
  const cause = isEncoding ? 'it is not UTF-8 text' : messageOf(error);
  return invalidParams(`can't ${action} ${path}: ${cause}`);
}
