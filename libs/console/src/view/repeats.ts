/** Controls that only show or hide something, which a user may well press twice in a row. */
const TOGGLES = 'input, label, [aria-expanded], [data-toggle]';

/**
 * Makes a double click or a held Enter act once. Its second half would otherwise press whatever took
 * the first one's place, such as the next question's button.
 */
export function ignoreRepeats(): void {
  let pressed: Element | null = null;
  const ignore = (event: Event): void => {
    event.preventDefault();
    event.stopPropagation();
  };
  const onClick = (event: MouseEvent): void => {
    const control = (event.target as Element).closest('button, a, input, label, [role=option]');
    // A label passes its click on to its input.
    const whole = control?.closest('label') ?? control;
    if (event.detail <= 1) pressed = whole;
    else if (whole && (whole !== pressed || !whole.matches(TOGGLES))) ignore(event);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const isTyping = event.target instanceof HTMLTextAreaElement;
    if (event.repeat && (event.key === 'Escape' || (event.key === 'Enter' && !isTyping)))
      ignore(event);
  };
  addEventListener('click', onClick, true);
  addEventListener('keydown', onKeyDown, true);
}
