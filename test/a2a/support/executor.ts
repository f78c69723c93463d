import { randomUUID } from 'node:crypto';
import { Artifact, Message, Task, TaskStatus } from '@a2a-js/sdk';
import {
  AgentEvent,
  type AgentExecutor,
  type ExecutionEventBus,
  type RequestContext,
} from '@a2a-js/sdk/server';

const partsOf = (parts) => [parts].flat().map((p) => (typeof p === 'string' ? { text: p } : p));

/** What a script does to its task. Parts are strings, or in the protocol's JSON form. */
export class Job {
  readonly text: string;

  constructor(
    readonly context: RequestContext,
    private readonly bus: ExecutionEventBus,
    private readonly gate: () => Promise<void>,
  ) {
    this.text = String(context.userMessage.parts[0]?.content?.value);
  }

  /** Announces the task, or for a continued one repeats it with its old status. */
  start(state = 'SUBMITTED', said?) {
    const { taskId: id, contextId, task } = this.context;
    const fresh = { ...Task.fromJSON({ id, contextId }), status: this.statusOf(state, said) };
    this.bus.publish(AgentEvent.task(task && !said ? task : fresh));
  }

  status(state: string, said?) {
    const status = this.statusOf(state, said);
    this.bus.publish(AgentEvent.statusUpdate({ ...this.ids, status, metadata: undefined }));
  }

  artifact(artifactId: string, parts, append = false) {
    const artifact = Artifact.fromJSON({ artifactId, parts: partsOf(parts) });
    const update = { ...this.ids, artifact, append, lastChunk: false, metadata: undefined };
    this.bus.publish(AgentEvent.artifactUpdate(update));
  }

  reply(parts) {
    this.bus.publish(AgentEvent.message({ ...this.messageOf(parts), taskId: '' }));
  }

  /** Waits until the test calls `release()`. */
  hold() {
    return this.gate();
  }

  private get ids() {
    return { taskId: this.context.taskId, contextId: this.context.contextId };
  }

  private messageOf(parts) {
    const message = { ...this.ids, messageId: randomUUID(), role: 'ROLE_AGENT' };
    return Message.fromJSON({ ...message, parts: partsOf(parts) });
  }

  private statusOf(state: string, said) {
    const timestamp = new Date().toISOString();
    const status = TaskStatus.fromJSON({ state: `TASK_STATE_${state}`, timestamp });
    return { ...status, message: said && this.messageOf(said) };
  }
}

export type Script = (job: Job) => unknown;

/** The agent's behaviours, chosen by a task's first message. Any other text is echoed as a task. */
const SCRIPTS: Record<string, Script> = {
  hi: (job) => job.reply('Hello there'),
  async slow(job) {
    job.start();
    job.artifact('answer', 'one ');
    job.status('WORKING', 'Thinking');
    await job.hold();
    job.artifact('answer', 'two', true);
    job.status('COMPLETED');
  },
  book(job) {
    job.start();
    if (!job.context.task) {
      job.artifact('draft', 'A draft');
      return job.status('INPUT_REQUIRED', 'Where to?');
    }
    if (job.text === 'somewhere') return job.status('INPUT_REQUIRED', 'Where exactly?');
    job.artifact('ticket', `Booked ${job.text}`);
    job.status('COMPLETED');
  },
  fail(job) {
    job.start();
    job.status('FAILED', 'The oven is broken');
  },
  quit(job) {
    job.start();
    job.status('WORKING');
  },
  mirror(job) {
    job.start();
    const { parts } = Message.toJSON(job.context.userMessage) as { parts: object[] };
    job.artifact('copy', parts.slice(1));
    job.status('COMPLETED');
  },
};

function echo(job: Job) {
  job.start();
  job.status('WORKING', 'Thinking');
  job.artifact('answer', 'Echo: ');
  job.artifact('answer', job.text, true);
  job.status('COMPLETED');
}

export class ScriptedExecutor implements AgentExecutor {
  readonly scripts = { ...SCRIPTS };
  readonly jobs: Job[] = [];
  readonly cancelled: string[] = [];
  onCancel: Script = (job) => job.status('CANCELED');
  private readonly scriptOfTask = new Map<string, Script>();
  private open!: () => void;
  private readonly gate = new Promise<void>((resolve) => (this.open = resolve));

  release() {
    this.open();
  }

  async execute(context: RequestContext, bus: ExecutionEventBus) {
    const job = new Job(context, bus, () => this.gate);
    const script = this.scriptOfTask.get(context.taskId) ?? this.scripts[job.text] ?? echo;
    this.scriptOfTask.set(context.taskId, script);
    this.jobs.push(job);
    await script(job);
  }

  async cancelTask(taskId: string) {
    this.cancelled.push(taskId);
    await this.onCancel(this.jobs.findLast((job) => job.context.taskId === taskId)!);
  }
}
