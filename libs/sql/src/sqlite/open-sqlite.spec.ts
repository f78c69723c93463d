import { expect, it, onTestFinished, vi } from 'vitest';
import { checkVersion } from './open-sqlite.js';

it('warns of a SQLite that can damage a shared file, and refuses one that is too old', () => {
  const warn = vi.spyOn(process, 'emitWarning').mockReturnValue();
  onTestFinished(() => warn.mockRestore());
  for (const version of ['3.51.3', '3.100.0', '3.51.2']) checkVersion(version);
  expect(warn.mock.calls).toEqual([[expect.stringMatching(/12\.8 or later.*SQLite 3\.51\.2/)]]);
  expect(() => checkVersion('3.9.0')).toThrow('npm install better-sqlite3@12');
});
