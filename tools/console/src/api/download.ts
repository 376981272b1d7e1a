// Saving what the API sends as a file.
import { bytes } from "../format.js";

/** A download is held in memory until it is whole. */
const DOWNLOAD_BYTES_MAX = 512 << 20;

/** It never has a type that a browser would show, for that would run a tenant's page in the console's origin. */
export async function download<T>(
  name: string,
  parts: AsyncIterable<T> | T[],
  contentOf: (part: T) => Uint8Array | string,
): Promise<void> {
  const blobs: Blob[] = [];
  let size = 0;
  for await (const part of parts) {
    const blob = new Blob([contentOf(part) as BlobPart]);
    if ((size += blob.size) > DOWNLOAD_BYTES_MAX)
      throw new Error(`it is over ${bytes(DOWNLOAD_BYTES_MAX)}; get it with the command line`);
    blobs.push(blob);
  }
  const href = URL.createObjectURL(new Blob(blobs, { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => {
    URL.revokeObjectURL(href);
  }, 60_000);
}
