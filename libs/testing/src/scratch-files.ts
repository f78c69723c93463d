import { posix } from 'node:path';
import { type FileHandlers, RequestError } from 'nestjs-acp';
import { LinePicker } from '#internal';

/** Files in memory. Those under `cwd` go by their relative path, the others by their absolute one. */
export class ScratchFiles implements FileHandlers {
  readonly contents: Record<string, string>;

  constructor(
    private readonly cwd: string,
    files: Readonly<Record<string, string>>,
  ) {
    const entries = Object.entries(files).map(([path, text]) => [this.keyOf(path), text] as const);
    this.contents = Object.fromEntries(entries);
  }

  readonly readTextFile: FileHandlers['readTextFile'] = (request) => {
    const key = this.keyOf(request.path);
    if (!Object.hasOwn(this.contents, key)) throw RequestError.resourceNotFound(request.path);
    return { content: new LinePicker(request).pick(this.contents[key]!) };
  };

  readonly writeTextFile: FileHandlers['writeTextFile'] = ({ path, content: value }) => {
    // An assignment would lose a file named `__proto__`.
    const plain = { value, enumerable: true, writable: true, configurable: true };
    Object.defineProperty(this.contents, this.keyOf(path), plain);
  };

  private keyOf(path: string): string {
    const root = posix.join(withSlashes(this.cwd), '/');
    const key = posix.normalize(withSlashes(path));
    return key.startsWith(root) ? key.slice(root.length) : key;
  }
}

function withSlashes(path: string): string {
  return path.replaceAll('\\', '/');
}
