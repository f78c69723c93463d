/** Enough for "try that again", and too little to be refused for its size a second time. */
const LONGEST = 2000;

/** Stands for the answer to an earlier prompt that got none, which a model would else still obey. */
export const NO_ANSWER =
  '[That request ended without an answer. It is withdrawn, unless the user asks again.]';

/** What is remembered of a prompt that got no answer. */
export function abridged(prompt: string): string {
  if (prompt.length <= LONGEST) return prompt;
  return `${prompt.slice(0, LONGEST).replace(/[\ud800-\udbff]$/, '')}\n[The rest is left out.]`;
}
