import { Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from '@a2a-js/sdk';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { TaskTracker } from './task-tracker.js';

const chunk = (artifactId, text, append) =>
  TaskArtifactUpdateEvent.fromJSON({ artifact: { artifactId, parts: [{ text }] }, append });
const note = (messageId) =>
  TaskStatusUpdateEvent.fromJSON({ status: { state: 2, message: { messageId } } });
const summary = ({ artifacts, history }) => ({
  artifacts: artifacts.map((a) => [a.artifactId, a.parts.map((p) => p.content.value).join()]),
  history: history.map((message) => message.messageId).join(),
});

it('shows in every event the task as it was, whenever and in whatever order it is read', () => {
  const step = fc.record({ kind: fc.nat(3), keeps: fc.nat(300) });
  const steps = fc.array(step, { maxLength: 700, size: 'max' });
  const property = fc.property(steps, (all) => {
    const tracker = new TaskTracker('t', 'c');
    const [artifacts, history] = [new Map<string, string>(), [] as number[]];
    const seen = all.map(({ kind, keeps }, i) => {
      const id = kind === 1 ? `a${keeps}` : 'long';
      const append = kind === 1 ? keeps % 2 === 0 : keeps > 0;
      if (kind === 0) history.push(i);
      else artifacts.set(id, append && artifacts.has(id) ? `${artifacts.get(id)},${i}` : `${i}`);
      const event: any =
        kind === 0 ? tracker.onStatus(note(i)) : tracker.onArtifact(chunk(id, `${i}`, append));
      return {
        event,
        expected: JSON.stringify({ artifacts: [...artifacts], history: history.join() }),
      };
    });
    for (const { event, expected } of [...seen, ...seen.slice(-50).reverse()]) {
      expect(JSON.stringify(summary(event.task))).toBe(expected);
    }
  });
  fc.assert(property, { seed: 5, numRuns: 12 });
});

it('copies no long list, for a reader that keeps up or one that comes late', () => {
  const tracker = new TaskTracker('t', 'c');
  const lists = new Set();
  const read = (event) => lists.add(event.task.artifacts[0].parts);
  const events = Array.from({ length: 5000 }, () => {
    const event = tracker.onArtifact(chunk('a', 'x', true));
    read(event);
    return event;
  });
  events.forEach(read);

  expect(lists.size).toBeLessThan(200);
  expect(structuredClone(events[499] as any).task.artifacts[0].parts).toHaveLength(500);
});

it('gives only the new text of an artifact that is resent whole', () => {
  const tracker = new TaskTracker('t', 'c');
  const updates = [
    chunk('a', 'He', false),
    chunk('a', 'Hell', false),
    chunk('a', 'o', true),
    chunk('a', 'Hello', false),
    chunk('b', 'World', false),
  ];

  expect(updates.map((update) => tracker.onArtifact(update).text)).toEqual([
    'He',
    'll',
    'o',
    '',
    '\nWorld',
  ]);
  expect(tracker.toResult(undefined).text).toBe('Hello\nWorld');
});

it('loses nothing to a snapshot that is behind the stream', () => {
  const tracker = new TaskTracker('t', 'c');
  for (const text of ['a', 'b']) tracker.onArtifact(chunk('x', text, true));
  const artifacts = [{ artifactId: 'x', parts: [{ text: 'a' }] }];
  const events = [...tracker.catchUp(Task.fromJSON({ status: { state: 5 }, artifacts }))];

  expect(events).toMatchObject([{ kind: 'statusUpdate', state: 'cancelled' }]);
  expect(tracker.toResult(undefined).text).toBe('ab');
});
