import { expect, it } from 'vitest';
import { readArguments } from './arguments.js';
import { UsageError } from './exit.js';

const URL = 'wss://agent.example/acp';

it.each([
  [[], 'A command is missing'],
  [['talk'], 'no command "talk"'],
  [['chat'], 'a URL or -- COMMAND'],
  [['chat', 'gemini'], 'must begin with ws://'],
  [['chat', '--loud'], "'--loud'"],
  [['connect', '--yes', URL], '--yes is an option of chat'],
  [['connect', '--reconnect-timeout', 'long', URL], '--reconnect-timeout'],
  [['connect', '--reconnect-timeout', '0', URL], 'above 0'],
  [['chat', '--protocol-versions', '3', '--', 'agent'], 'must be 1, 2 or 1,2'],
  [['chat', '--cwd', 'nosuch', '--', 'agent'], '--cwd: there is no directory'],
  [['chat', '--cwd', 'package.json', '--', 'agent'], '--cwd: there is no directory'],
])('refuses %j', (args, cause) => {
  expect(() => readArguments(args, {})).toThrow(UsageError);
  expect(() => readArguments(args, {})).toThrow(cause);
});
