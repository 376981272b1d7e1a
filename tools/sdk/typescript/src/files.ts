import { once } from "node:events";
import { mkdir, stat } from "node:fs/promises";
import { basename, posix, resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { Unpack } from "tar";
import { contentsOf, sendContent } from "./content.js";
import type { Data } from "./content.js";
import { hasReason } from "./errors.js";
import type * as types from "./generated/types.js";
import { only } from "./session.js";
import type { Session } from "./session.js";
import { treeParts } from "./tree.js";
import type { CallOptions, Input } from "./values.js";

/** The request's other fields, and a way to cancel the call. */
export type FileOptions<Request> = Omit<Input<Request>, "workspace" | "path" | "content" | "destination" | "files"> &
  Pick<CallOptions, "signal">;

/** A workspace's files. A relative path starts in /workspace, and a change is on disk when it returns. */
export class Files {
  readonly #session: Session;
  readonly #api: types.FileService;
  readonly #workspace: string;

  /** @internal */
  constructor(session: Session, api: types.FileService, workspace: string) {
    this.#session = session;
    this.#api = api;
    this.#workspace = workspace;
  }

  /** Piece by piece, in constant memory. */
  read(
    path: string,
    { signal, ...more }: FileOptions<types.FileServiceReadRequest> = {},
  ): AsyncGenerator<Uint8Array, void> {
    return contentsOf(this.#api.read({ path, ...more }, { signal }));
  }

  readBytes(path: string, options: FileOptions<types.FileServiceReadRequest> = {}): Promise<Uint8Array> {
    return this.#session.repeat(true, options.signal, () => buffer(this.read(path, options)));
  }

  async readText(path: string, options?: FileOptions<types.FileServiceReadRequest>): Promise<string> {
    return new TextDecoder("utf-8", { ignoreBOM: true }).decode(await this.readBytes(path, options));
  }

  /** It appears whole or not at all. Missing parent directories are made. */
  async write(
    path: string,
    data: Data,
    { signal, ...more }: FileOptions<types.FileServiceWriteRequest> = {},
  ): Promise<types.FileInfo> {
    const first = { workspace: this.#workspace, path, ...more },
      harmless = !more.append && !more.exclusive;
    return (
      await sendContent<types.FileServiceWriteResponse>(this.#session, "file.write", first, data, harmless, { signal })
    ).info;
  }

  async stat(
    path: string,
    { signal, ...more }: FileOptions<types.FileServiceStatRequest> = {},
  ): Promise<types.FileInfo> {
    return (await this.#api.stat({ path, followLink: true, ...more }, { signal })).info;
  }

  async exists(path: string, options?: FileOptions<types.FileServiceStatRequest>): Promise<boolean> {
    try {
      return Boolean(await this.stat(path, options));
    } catch (error) {
      if (hasReason(error, "FILE_NOT_FOUND", "NOT_A_DIRECTORY")) return false;
      throw error;
    }
  }

  /** A directory's entries, in order of name. */
  list(
    path = ".",
    { signal, ...more }: FileOptions<types.FileServiceListRequest> = {},
  ): AsyncGenerator<types.FileInfo, void> {
    return this.#api.list({ path, pageSize: 1000, ...more }, { signal });
  }

  /** With its missing parents. */
  async makeDirectory(
    path: string,
    { signal, ...more }: FileOptions<types.FileServiceMakeDirectoryRequest> = {},
  ): Promise<types.FileInfo> {
    return (await this.#api.makeDirectory({ path, ...more }, { signal })).info;
  }

  async move(
    path: string,
    destination: string,
    { signal, ...more }: FileOptions<types.FileServiceMoveRequest> = {},
  ): Promise<types.FileInfo> {
    return (await this.#api.move({ path, destination, ...more }, { signal })).info;
  }

  async remove(path: string, { signal, ...more }: FileOptions<types.FileServiceRemoveRequest> = {}): Promise<void> {
    await this.#api.remove({ path, ...more }, { signal });
  }

  /** By name with `include`, and by content with `pattern`. */
  async search(
    path: string,
    { signal, ...more }: FileOptions<types.FileServiceSearchRequest>,
  ): Promise<types.FileServiceSearchResponse> {
    const found: types.FileServiceSearchResponse = { matches: [], truncated: false };
    for await (const { matches, truncated } of this.#api.search({ path, ...more }, { signal })) {
      found.matches.push(...matches);
      found.truncated ||= truncated;
    }
    return found;
  }

  /** Returns once the watch is in place. It lasts until its iteration ends, or its signal is aborted. */
  async watch(
    path = ".",
    { signal, ...more }: FileOptions<types.FileServiceWatchRequest> = {},
  ): Promise<AsyncGenerator<types.FileEvent, void>> {
    const responses = this.#api.watch({ path, ...more }, { signal });
    await responses.next();
    return (async function* () {
      for await (const { events } of responses) yield* events;
    })();
  }

  /** Copies a local file or tree as `cp -r` does: inside `destination` if that is a directory or ends in a slash, else
   * under that name. Modes, times and links are kept. */
  async upload(
    source: string,
    destination = ".",
    { signal, ...more }: FileOptions<types.FileServiceUploadRequest> = {},
  ): Promise<types.FileServiceUploadResponse> {
    await stat(source);
    // Settled once: after a break, the directory that the first try made must not be taken for one to go inside.
    const goesInside =
      destination.endsWith("/") || (await this.exists(`${destination}/.`, { user: more.user, signal }));
    const name = /(^|\/)\.\.?\/*$/.test(source) ? "." : basename(source);
    async function* rest(): AsyncGenerator<object> {
      for await (const part of treeParts(source, goesInside ? posix.join(destination, name) : destination))
        yield { files: [part] };
    }
    return this.#session.repeat(true, signal, () =>
      only(this.#session.open("file.upload", { workspace: this.#workspace, ...more }, rest(), { signal })),
    );
  }

  /** Copies a file or tree into a local directory, which is made if it is missing. Nothing lands outside that, and
   * setuid and setgid are dropped. A `source` that ends in "/." gives only its contents. */
  async download(source: string, directory: string, options: FileOptions<{ user: string }> = {}): Promise<void> {
    await mkdir(directory, { recursive: true });
    await this.#session.repeat(true, options.signal, async () => {
      const unpack = new Unpack({
        cwd: resolve(directory),
        preserveOwner: false,
        strict: true,
        onReadEntry: (entry) => {
          entry.mode &&= entry.mode & 0o1777;
        },
      });
      const ended = once(unpack, "end");
      ended.catch(() => undefined); // It is awaited below, unless the download fails first.
      for await (const piece of this.downloadTar(source, options))
        if (!unpack.write(Buffer.from(piece))) await Promise.race([once(unpack, "drain"), ended]);
      unpack.end();
      await ended;
    });
  }

  /** Plain or gzipped. Nothing lands outside the directory. */
  uploadTar(
    archive: Data,
    path = ".",
    { signal, ...more }: FileOptions<types.FileServiceUploadTarRequest> = {},
  ): Promise<types.FileServiceUploadTarResponse> {
    return sendContent(this.#session, "file.uploadTar", { workspace: this.#workspace, path, ...more }, archive, true, {
      signal,
    });
  }

  downloadTar(
    path = ".",
    { signal, ...more }: FileOptions<types.FileServiceDownloadTarRequest> = {},
  ): AsyncGenerator<Uint8Array, void> {
    return contentsOf(this.#api.downloadTar({ path, ...more }, { signal }));
  }
}
