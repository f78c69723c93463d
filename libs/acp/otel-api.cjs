// CommonJS, because the API has to load at once when an SDK appears. An ES module would need its
// own URL for that, which it doesn't have after Jest's transform.
exports.loadOtelApi = () => require('@opentelemetry/api');
