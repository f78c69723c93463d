/** Hosting can't start with one option's value. A command can put its own flag before `reason`. */
export class OptionError extends Error {
  constructor(
    readonly option: string,
    readonly reason: string,
  ) {
    super(`The option ${option}: ${reason}`);
  }
}
