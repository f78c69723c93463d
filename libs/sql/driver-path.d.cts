/** A file from which `better-sqlite3` can be required. */
export const resolveFrom: string;
