import type { NewSessionResponse, PromptContext } from 'nestjs-acp';
import { type EditorTools, editorTools } from 'nestjs-acp/ai';

const MODES = [
  { id: 'ask', name: 'Ask', description: 'Writes and commands ask for permission' },
  { id: 'auto', name: 'Auto', description: 'Writes and commands run without asking' },
];

/** What each session offers. The module keeps the `mode` option and the mode in step. */
export const OFFER: Omit<NewSessionResponse, 'sessionId'> = {
  modes: { currentModeId: 'ask', availableModes: MODES },
  configOptions: [
    {
      id: 'listing',
      name: 'Listings',
      description: 'How /read shows a file',
      type: 'select',
      currentValue: 'plain',
      options: [
        { value: 'plain', name: 'Plain' },
        { value: 'numbered', name: 'With line numbers' },
      ],
    },
    {
      id: 'mode',
      name: 'Mode',
      category: 'mode',
      type: 'select',
      currentValue: 'ask',
      options: MODES.map(({ id, ...mode }) => ({ value: id, ...mode })),
    },
  ],
};

/** The client's files and terminals, under the session's mode. */
export function toolsOf(turn: PromptContext): EditorTools {
  return editorTools(turn, { permission: () => asksPermission(turn) });
}

export function asksPermission({ session }: PromptContext): boolean {
  return session.modeId !== 'auto';
}
