export function sqliteDriverPath(): string;
