// oxlint-disable no-control-regex -- Finding control characters is the point.
const CONTROL = /[\0-\x08\v-\x1f\x7f-\x9f]/g;
const BREAKS_A_LINE = /[\n\t\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;
const CONTROL_PICTURES = 0x2400;

/**
 * Text that can't steer a terminal: each control character but newline and tab is shown as a
 * symbol. It goes by character, so a sequence that is split over chunks is as harmless.
 */
export function printable(text: string): string {
  return text.replaceAll('\r', '').replace(CONTROL, symbolOf);
}

/** The same on one line and in reading order, for what the user decides on. */
export function printableLine(text: string): string {
  return text.replace(CONTROL, symbolOf).replace(BREAKS_A_LINE, symbolOf);
}

function symbolOf(character: string): string {
  const code = character.charCodeAt(0);
  return code < 0x20 ? String.fromCharCode(CONTROL_PICTURES + code) : '\ufffd';
}
