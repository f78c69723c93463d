import { accessSync, closeSync, constants, openSync, readSync, statSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { attempt } from './process-table.js';

/** The most of a script's first line that Linux reads. */
const FIRST_LINE_BYTES = 256;

/** The file that a POSIX system runs for this command, if there is one. */
export function findProgram(command: string, path = '', cwd = '.'): string | undefined {
  const directories = command.includes('/') ? ['.'] : path.split(delimiter).filter(Boolean);
  return directories
    .map((directory) => resolve(cwd, directory, command))
    .find((file) =>
      attempt(() => {
        accessSync(file, constants.X_OK);
        return statSync(file).isFile();
      }, false),
    );
}

/** The `#!` line of a script, without that mark. */
function interpreterOf(file: string): string | undefined {
  const head = Buffer.alloc(FIRST_LINE_BYTES);
  const descriptor = openSync(file, 'r');
  try {
    return /^#! *([^\n]*)/.exec(head.toString('utf8', 0, readSync(descriptor, head)))?.[1];
  } finally {
    closeSync(descriptor);
  }
}

/** Says so if a script can't start because its interpreter's name ends in a carriage return. */
export function lineEndProblem(file: string | undefined): string | undefined {
  if (!file || !attempt(() => interpreterOf(file), undefined)?.endsWith('\r')) return undefined;
  return `the script ${file} has Windows line ends (CRLF), so its interpreter was not found; convert it to LF`;
}

/** Why a program that exists gave the error of a missing one. */
export function missingInterpreter(file: string): string {
  const [interpreter] = attempt(() => interpreterOf(file), undefined)?.split(/\s/) ?? [];
  const missing = interpreter ? `its interpreter ${interpreter}` : 'a loader that it needs';
  return lineEndProblem(file) ?? `${file} can't be run, because ${missing} was not found`;
}
