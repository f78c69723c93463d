// What has to run on a session's folder once the agent has had it. The folder's own git settings can
// name programs, so these run as the agent does, in the user's folder.
import { BASE_REF } from './repository.js';

export interface Script {
  /** Completes "The session's … failed". */
  purpose: string;
  text: string;
  args: string[];
  isReadOnly: boolean;
}

/** Runs a script for the user whose folder is `name`. It rejects with an error for that user. */
export type ScriptRunner = (
  name: string,
  script: Script,
  signal: AbortSignal,
) => Promise<{ stdout: Buffer; stderr: string }>;

/** It has an index and objects of its own, so that the agent's work with git is not disturbed. */
export function patchOf(folder: string): Script {
  const text = `set -e
cd "./$1"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export GIT_DIR=.git GIT_WORK_TREE=. GIT_INDEX_FILE="$scratch/index"
export GIT_OBJECT_DIRECTORY="$scratch" GIT_ALTERNATE_OBJECT_DIRECTORIES=.git/objects
if [ -e .git/index ]; then cp -p .git/index "$scratch/index"; fi
git -c advice.addEmbeddedRepo=false -c core.splitIndex=false add -A --ignore-errors || [ $? = 1 ]
git diff-index --cached --patch --binary --find-renames ${BASE_REF} --`;
  return { purpose: 'patch', text, args: [folder], isReadOnly: true };
}

/** The copy is put on `branch`, if there is one, with its uncommitted changes. */
export function copyOf(origin: string, folder: string, branch = ''): Script {
  const text = `set -e
cp -a "./$1/." "./$2"
cd "./$2"
rm -f .git/index.lock
if [ -n "$3" ] && git branch "$3"; then git symbolic-ref HEAD "refs/heads/$3"; fi`;
  return { purpose: 'copy', text, args: [origin, folder, branch], isReadOnly: false };
}
