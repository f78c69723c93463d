import type { SessionEvents, SessionEventType } from '../../agent/api/events.js';
import { EVENTS_METADATA, ownEventHandlersOf } from './metadata.js';

/**
 * Calls a method of any provider or controller for each event of these types, in any of the application's sessions.
 * With a store, one replica gets each event at least once, and again with growing pauses while the method
 * throws. A session's events come in order, and never slow its turn.
 */
export function OnSessionEvent<Type extends SessionEventType>(
  ...types: [Type, ...Type[]]
): <Method extends (event: SessionEvents[Type]) => unknown>(
  target: object,
  property: string | symbol,
  descriptor: TypedPropertyDescriptor<Method>,
) => void {
  return (target, property) => {
    const all = [...ownEventHandlersOf(target), { property, types }];
    Reflect.defineMetadata(EVENTS_METADATA, all, target);
  };
}
