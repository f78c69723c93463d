// What the A2A library uses of the main one.
export { inputMessages, outputMessages } from '../../protocol/telemetry/content.js';
export { Operation } from '../../protocol/telemetry/operation.js';
export { extract, inject } from '../../protocol/telemetry/propagation.js';
export { telemetry } from '../../protocol/telemetry/telemetry.js';
export { clipped } from '../../protocol/telemetry/vocabulary.js';
