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
 * imports, or fails `fits`, the error says what to install.
 */
export async function loadPeer<T>(
  feature: string,
  packages: string,
  load: () => Promise<T>,
  fits: (loaded: T) => boolean = () => true,
): Promise<T> {
  let cause: unknown;
  try {
    const loaded = await load();
    if (fits(loaded)) return loaded;
  } catch (error) {
    cause = error;
    const { code, message } = error as Error & { code?: string };
    if (code?.endsWith('MODULE_NOT_FOUND')) {
      const problem = `${feature} needs a package that is missing.`;
      throw new Error(`${problem} Run: npm install ${packages}`, { cause: error });
    }
    const lacksExport = /does not provide an export|Named export .* not found/.test(message);
    if (code !== 'ERR_PACKAGE_PATH_NOT_EXPORTED' && !lacksExport) throw error;
  }
  const pinned = packages.split(' ').map((it) => (MAJORS[it] ? `${it}@${MAJORS[it]}` : it));
  const problem = `${feature} needs another version of a package.`;
  throw new Error(`${problem} Run: npm install ${pinned.join(' ')}`, { cause });
}
