// CommonJS, because an ES module has no URL of its own after Jest's transform. In a bundle that is an
// ES module, there is no `__filename` either.
exports.resolveFrom = typeof __filename === 'string' ? __filename : process.argv[1];
