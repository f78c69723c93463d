import type { Signal } from '@preact/signals';
import { remembered } from './remembered.js';

/** For each field of a form: its text, or the values that are ticked. */
export type FormTexts = string[][];

/** What the user has filled into the forms of a session's turn, by question. It outlasts a reload. */
export class FormDrafts {
  private readonly json: Signal<string>;

  constructor(sessionId: string) {
    this.json = remembered(sessionStorage, `forms ${sessionId}`, '{}');
  }

  of(questionId: string): FormTexts {
    return this.all[questionId] ?? [];
  }

  keep(questionId: string, texts: FormTexts): void {
    this.json.value = JSON.stringify({ ...this.all, [questionId]: texts });
  }

  clear(): void {
    this.json.value = '{}';
  }

  private get all(): Record<string, FormTexts> {
    return JSON.parse(this.json.peek()) as Record<string, FormTexts>;
  }
}
