// Shell scripts for a session's folder. Once the agent has had it, its git settings can name programs,
// so they then run as the agent does, in the user's folder.

/** In a session's folder: the files as they were when the session began. */
export const BASE_REF = 'refs/nestjs-acp/base';

/**
 * Stages all files. Of a repository inside the folder, as `nest new` makes one, git would take only
 * the commit's id. It takes the files if the index has an entry there, which `add` then removes.
 */
const STAGE_ALL = `entry="100644 $(git hash-object --stdin </dev/null)"
for depth in 1 2 3; do
  git ls-files --others --exclude-standard | sed -nE 's,(.*/)("?)$,'"$entry"'\t\\1.none\\2,p' |
    git update-index --index-info
done
git -c advice.addEmbeddedRepo=false add -A --ignore-errors || [ $? = 1 ]`;

/** Takes the files as they are now for the base. A file that is tracked counts, even if it is ignored. */
export const RECORD_BASE = `set -e
export GIT_INDEX_FILE=.git/base-index
if git rev-parse -q --verify HEAD; then git read-tree HEAD; fi
${STAGE_ALL}
git update-ref ${BASE_REF} "$(git write-tree)"`;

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
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.splitIndex GIT_CONFIG_VALUE_0=false
export GIT_OBJECT_DIRECTORY="$scratch" GIT_ALTERNATE_OBJECT_DIRECTORIES=.git/objects
if [ -e .git/index ]; then cp -p .git/index "$scratch/index"; fi
# Unstages the repositories that the agent has added, unless it meant them as submodules.
if git diff-index --cached --quiet ${BASE_REF} -- .gitmodules; then
  git diff-index --cached ${BASE_REF} -- | sed -nE 's/^:000000 160000 (0+) [^ ]+ A/0 \\1/p' |
    git update-index --index-info
fi
${STAGE_ALL}
git diff-index --cached --patch --binary --find-renames ${BASE_REF} --`;
  return { purpose: 'patch', text, args: [folder], isReadOnly: true };
}

/** The copy is put on `branch`, if there is one, with its uncommitted changes. */
export function copyOf(origin: string, folder: string, branch = ''): Script {
  const text = `set -e
# A running turn may remove files meanwhile, which is no failure while their folder stays.
if ! said=$(cp -a "./$1/." "./$2" 2>&1); then
  if printf '%s\\n' "$said" | grep -v 'No such file' >&2 || [ ! -d "./$1" ]; then exit 1; fi
fi
cd "./$2"
rm -f .git/index.lock
if [ -n "$3" ] && git branch "$3"; then git symbolic-ref HEAD "refs/heads/$3"; fi`;
  return { purpose: 'copy', text, args: [origin, folder, branch], isReadOnly: false };
}
