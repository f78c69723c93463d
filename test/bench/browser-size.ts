import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';

/** The kB that all of `nestjs-acp/browser` adds to a page, minified and gzipped. */
export async function browserSize() {
  const { outputFiles } = await build({
    stdin: { contents: "export * from 'nestjs-acp/browser';", resolveDir: process.cwd() },
    tsconfigRaw: {},
    bundle: true,
    minify: true,
    format: 'esm',
    write: false,
  });
  return gzipSync(outputFiles[0].contents).length / 1000;
}
