/** Has the browser save a file. */
export function download(name: string, content: BlobPart): void {
  const link = document.createElement('a');
  // With another type, the browser might add an extension, or show the file as a page of this origin.
  link.href = URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function sizeOf(bytes: number): string {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 4);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${['B', 'kB', 'MB', 'GB', 'TB'][power]}`;
}
