/** Loads an optional peer dependency. If it is missing, the error says how to install it. */
export async function loadPeer<T>(
  feature: string,
  packages: string,
  load: () => Promise<T>,
): Promise<T> {
  try {
    return await load();
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (!code?.endsWith('MODULE_NOT_FOUND')) throw error;
    throw new Error(`${feature} needs a package that is missing. Run: npm install ${packages}`, {
      cause: error,
    });
  }
}
