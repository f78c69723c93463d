// CommonJS, because the API has to load at once when an SDK appears. An ES module would need its
// own URL for that, which it doesn't have after Jest's transform.
exports.loadOtelApi = (onFailure) => {
  // Inside a `try`, a bundler accepts that the package may be missing.
  try {
    return require('@opentelemetry/api');
  } catch (error) {
    onFailure(error);
    return undefined;
  }
};
