import type * as Otel from '@opentelemetry/api';

export function loadOtelApi(): typeof Otel;
