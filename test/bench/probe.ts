// Loaded into each measured process. It tells the driver what the process has used.
process.on('message', (question) => {
  if (question === 'memory') for (let i = 0; i < 3; i++) globalThis.gc();
  const { user, system } = process.cpuUsage();
  process.send({ cpu: user + system, ...(question === 'memory' && process.memoryUsage()) });
});
process.on('disconnect', () => process.exit());
