import { telemetry } from './telemetry.js';

/** Counts a connection as open until its stream closes. */
export function countConnection(
  labels: Record<string, string>,
  stream: { readonly closed: Promise<{ kind: string; peerKind?: string }> },
): void {
  const otel = telemetry();
  if (!otel) return;
  const since = performance.now();
  otel.connections.add(1, labels);
  void stream.closed.then(({ kind, peerKind = kind }) => {
    const seconds = (performance.now() - since) / 1000;
    otel.connections.add(-1, labels);
    otel.durations.connection.record(seconds, { ...labels, 'acp.close.reason': peerKind });
  });
}
