import type { Links } from 'marked';

/** With more changed labels than this, reading the text again is quicker than a search. */
const MOST_SOUGHT = 50;

/** A label may be `constructor`. */
const merged = (...all: Links[]): Links => Object.assign(Object.create(null), ...all) as Links;

/** The link definitions of a text that is parsed in parts. `[1]: url` may come long after `[text][1]`. */
export class Definitions {
  /** What the parts are parsed with. */
  known = merged();
  private final = merged();
  /** Those at the text's end, which the next chunk may change. */
  private latest = merged();

  note(found: Links, isFinal: boolean): void {
    if (!isFinal) this.latest = found;
    else for (const [label, link] of Object.entries(found)) this.final[label] ??= link;
  }

  /** Takes in what was noted. Gives a pattern for the labels whose meaning has changed, if any has. */
  update(): RegExp | undefined {
    const before = this.known;
    const now = (this.known = merged(this.latest, this.final));
    const changed = Object.keys(merged(before, now)).filter(
      (label) => JSON.stringify(before[label]) !== JSON.stringify(now[label]),
    );
    if (changed.length === 0) return undefined;
    if (changed.length > MOST_SOUGHT) return /\[/;
    const patterns = changed.map((label) => label.replace(/[^\w ]/g, '.').replaceAll(' ', '\\s+'));
    return new RegExp(`\\[\\s*(?:${patterns.join('|')})\\s*]`, 'i');
  }
}
