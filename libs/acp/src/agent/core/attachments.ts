import { setImmediate } from 'node:timers/promises';
import { deferred, type Deferred, DONE } from '../../protocol/async.js';
import type { Attachment } from './attachment.js';
import type { Participant } from './participant.js';

/** With nobody reading, a sender yields to the event loop after this many sends. */
const UNREAD_SLICE = 64;

/** A session's attachments in this process. Its turn goes at the pace of the fastest. */
export class Attachments {
  private list: readonly Attachment[] = [];
  private room: Deferred | undefined;
  private unread = 0;

  get all(): readonly Attachment[] {
    return this.list;
  }

  of(participant: Participant): Attachment | undefined {
    return this.all.find((attachment) => attachment.participant === participant);
  }

  /** Those whose clients know the session. */
  welcomed(): Attachment[] {
    return this.all.filter(({ isWelcomed }) => isWelcomed);
  }

  add(attachment: Attachment): void {
    this.list = this.all.concat(attachment);
  }

  remove(attachment: Attachment): void {
    this.list = this.all.filter((other) => other !== attachment);
    this.wake();
  }

  /** While no reader has room, a promise that stands for the full buffer. A connection's sessions share it. */
  get backlog(): Promise<void> | undefined {
    const { only } = this;
    return only ? only.participant.backlog : this.roomMayCome();
  }

  ready(): Promise<void> {
    if (this.all.length === 0) return ++this.unread % UNREAD_SLICE === 0 ? setImmediate() : DONE;
    return (
      this.fastest()?.participant.ready() ?? this.roomMayCome()?.then(() => this.ready()) ?? DONE
    );
  }

  /** Who gets an update at once. One that is full while another has room falls back on the store. */
  live(): readonly Attachment[] {
    const { all } = this;
    if (this.only) return all;
    if (this.fastest()) {
      for (const attachment of all)
        if (attachment.isLive && !hasRoom(attachment)) attachment.catchUp();
    }
    return all.filter(({ isLive }) => isLive);
  }

  wake(): void {
    this.room?.resolve();
    this.room = undefined;
  }

  /** The one attachment, if there is no other and it is live. */
  private get only(): Attachment | undefined {
    const first = this.list[0];
    return this.list.length === 1 && first?.isLive ? first : undefined;
  }

  /** While there are readers and none has room, the promise that this may have changed. */
  private roomMayCome(): Promise<void> | undefined {
    if (this.all.length === 0 || this.fastest()) return undefined;
    if (!this.room) {
      this.room = deferred();
      for (const { isLive, participant } of this.all) {
        if (isLive) void participant.backlog?.then(() => this.wake());
      }
    }
    return this.room.promise;
  }

  private fastest(): Attachment | undefined {
    return this.all.find(hasRoom);
  }
}

function hasRoom({ isLive, participant }: Attachment): boolean {
  return isLive && !participant.backlog;
}
