import type * as Otel from '@opentelemetry/api';

export function loadOtelApi(onFailure: (error: unknown) => void): typeof Otel | undefined;
