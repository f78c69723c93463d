// CommonJS, because an ES module would need its own URL to resolve a package, which it doesn't have
// after Jest's transform.
exports.sqliteDriverPath = () => require.resolve('better-sqlite3');
