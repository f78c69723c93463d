import { type ComponentChildren, createContext, type VNode } from 'preact';
import { useContext } from 'preact/hooks';
import { type Place, shortPath } from '../../model/paths.js';

export interface Files {
  /** The folder that the agent works in. */
  readonly cwd: string;
  /** What shows the file in the inspector, if that has it. */
  opener(place: Place): (() => void) | undefined;
}

export const FilesContext = createContext<Files>({ cwd: '', opener: () => undefined });

interface Props {
  place: Place;
  /** Default: its path. */
  children?: ComponentChildren;
}

/** A file that the agent names. */
export function FileLink({ place, children }: Props): VNode {
  const files = useContext(FilesContext);
  const { path, line } = place;
  const text = children ?? `${shortPath(path, files.cwd)}${line == null ? '' : `:${line}`}`;
  const open = files.opener(place);
  if (!open) return <span title={path}>{text}</span>;
  return (
    <button type="button" class="file-link" title={path} onClick={open}>
      {text}
    </button>
  );
}
