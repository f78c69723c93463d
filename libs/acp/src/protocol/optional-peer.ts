/**
 * The major to ask for when an app has another. The manifest takes any version of these, so that an
 * app that has one for its own use can install this package.
 */
const MAJORS: Record<string, number> = {
  '@a2a-js/sdk': 1,
  '@bufbuild/protobuf': 2,
  '@grpc/grpc-js': 1,
  '@modelcontextprotocol/client': 2,
  '@modelcontextprotocol/server': 2,
  ai: 6,
  pg: 8,
};

/**
 * Loads an optional peer dependency. If it is missing, lacks an entry or an export that `load`
 * imports, or fails `fits`, the error says what to install. A bundler needs the package.
 */
export async function loadPeer<T>(
  feature: string,
  packages: string,
  load: () => Promise<T>,
  fits: (loaded: T) => boolean = () => true,
): Promise<T> {
  const loaded = await load().catch((error: unknown) => {
    throw peerError(feature, packages, error);
  });
  if (!fits(loaded)) throw wrongPeerVersion(feature, packages);
  return loaded;
}

/**
 * What to throw when the import of an optional peer has failed. Where an app may lack the package,
 * use it in the `catch` around `await import()`: only there do bundlers accept that it is missing.
 */
export function peerError(feature: string, packages: string, cause: unknown): unknown {
  const { code, message } = cause as Error & { code?: string };
  if (code?.endsWith('MODULE_NOT_FOUND')) {
    const problem = `${feature} needs a package that is missing.`;
    return new Error(`${problem} Run: npm install ${packages}`, { cause });
  }
  const lacksExport = /does not provide an export|Named export .* not found/.test(message);
  if (code !== 'ERR_PACKAGE_PATH_NOT_EXPORTED' && !lacksExport) return cause;
  return wrongPeerVersion(feature, packages, cause);
}

export function wrongPeerVersion(feature: string, packages: string, cause?: unknown): Error {
  const pinned = packages.split(' ').map((it) => (MAJORS[it] ? `${it}@${MAJORS[it]}` : it));
  const problem = `${feature} needs another version of a package.`;
  return new Error(`${problem} Run: npm install ${pinned.join(' ')}`, { cause });
}
