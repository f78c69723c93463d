import {
  AcpAgent,
  ExtRequest,
  NewSession,
  Prompt,
  type PromptContext,
  type PromptRequest,
} from 'nestjs-acp';
import { z } from 'zod';

@AcpAgent({ name: 'notes', title: 'Notes' })
export class NotesAgent {
  @NewSession()
  newSession() {
    const availableModes = [
      { id: 'ask', name: 'Ask first' },
      { id: 'auto', name: 'Just write' },
    ];
    return { modes: { currentModeId: 'ask', availableModes } };
  }

  @Prompt()
  async *prompt(request: PromptRequest, turn: PromptContext) {
    yield 'Writing that down. ';
    const path = 'notes.md';
    const oldText = await turn.readFile(path).catch(() => undefined);
    const newText = `${oldText ?? ''}- ${turn.text}\n`;
    const permission = turn.session.modeId === 'ask';
    await turn.tool(
      { title: 'Add a note', kind: 'edit', diff: { path, oldText, newText }, permission },
      () => turn.writeFile(path, newText),
    );
    yield 'Done.';
  }

  @ExtRequest('_notes/count', z.object({ text: z.string() }))
  count({ text }: { text: string }) {
    return { words: text.split(/\s+/).length };
  }
}
