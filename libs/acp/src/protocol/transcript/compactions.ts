import type * as Acp from '@agentclientprotocol/sdk';
import type { TranscriptCompaction } from './entries.js';
import type { EntryList } from './entry-list.js';

/** Folds the updates of compactions. The first update of each fixes its place. */
export class Compactions {
  private readonly indexes = new Map<string, number>();

  constructor(private readonly list: EntryList) {}

  update({ compactionId, status, summary, error }: Acp.CompactionUpdate): TranscriptCompaction {
    const index = this.indexOf(compactionId);
    const entry = { ...this.list.at<TranscriptCompaction>(index), status };
    if (summary !== undefined) entry.summary = summary ?? [];
    if (error === null) delete entry.error;
    else if (error !== undefined) entry.error = error;
    return this.list.set(index, entry);
  }

  append({ compactionId, content }: Acp.CompactionSummaryChunk): TranscriptCompaction {
    const index = this.indexOf(compactionId);
    const entry = this.list.at<TranscriptCompaction>(index);
    const summary = this.list.writable(entry.summary);
    summary.push(content);
    return this.list.set(index, { ...entry, summary });
  }

  rewound(): void {
    this.list.prune(this.indexes);
  }

  private indexOf(compactionId: string): number {
    if (!this.indexes.has(compactionId)) {
      const index = this.list.length;
      this.indexes.set(compactionId, index);
      this.list.set(index, {
        type: 'compaction',
        compactionId,
        status: 'in_progress',
        summary: [],
      });
    }
    return this.indexes.get(compactionId)!;
  }
}
