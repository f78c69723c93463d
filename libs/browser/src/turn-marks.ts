import { type Marks, NO_MARKS, type PromptStore } from './prompt-store.js';

/** A session that is never idle keeps this many of each kind. */
const KEPT = 64;

/** Which turns are this page's own, and which the user has stopped. It outlasts a reload. */
export class TurnMarks {
  private marks: Marks;

  constructor(private readonly store: PromptStore) {
    this.marks = store.loadMarks();
  }

  has(kind: keyof Marks, id: string | undefined): boolean {
    return id !== undefined && this.marks[kind].includes(id);
  }

  add(kind: keyof Marks, id: string | undefined): void {
    if (id === undefined || this.has(kind, id)) return;
    this.keep({ ...this.marks, [kind]: [...this.marks[kind], id].slice(-KEPT) });
  }

  clear(): void {
    if (this.marks !== NO_MARKS) this.keep(NO_MARKS);
  }

  private keep(marks: Marks): void {
    this.store.saveMarks((this.marks = marks));
  }
}
