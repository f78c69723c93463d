import { expect } from 'vitest';

export const PAGE =
  '<!doctype html><div id="chat"></div><script type="module" src="/chat.js"></script>';

/** The manual's chat, as its user sees it. */
export function chatIn(page) {
  const lines = async () => (await page.locator('p').allTextContents()).filter(Boolean);
  return {
    async say(text: string) {
      await page.getByLabel('Message').fill(text);
      await page.getByRole('button', { name: 'Send' }).click();
    },
    shows: (...texts: unknown[]) => expect.poll(lines).toEqual(texts),
    is: (status: string) => expect.poll(() => page.locator('output').textContent()).toBe(status),
  };
}
