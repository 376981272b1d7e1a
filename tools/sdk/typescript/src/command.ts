// A command whose input and output are streamed. A follower makes each call and receives from it behind the user's back,
// so a break is mended even while the user does something else.
import { randomUUID } from "node:crypto";
import { piecesOf } from "./content.js";
import type { Data } from "./content.js";
import { BothyError, lost } from "./errors.js";
import type * as types from "./generated/types.js";
import { Stdin } from "./input.js";
import { Monitor } from "./monitor.js";
import { collect, Decoder, lines } from "./output.js";
import type { Chunk, Result, StreamName } from "./output.js";
import { Retries } from "./retry.js";
import type { Session } from "./session.js";

/** A command line for the shell, or a program and its arguments. */
export type Argv = string | readonly string[];

/** As `stdin`: keep it open, for `Command.write`. */
export const PIPE: unique symbol = Symbol("PIPE");

export interface Streaming {
  /** By default it is at its end, unless there is a terminal. */
  stdin?: Data | typeof PIPE | undefined;
  /** Closes the command. */
  signal?: AbortSignal | undefined;
}

export interface Waiting {
  /** How much of each stream the result keeps. Default 64 MiB. */
  maxOutputBytes?: number | undefined;
  /** Throw CommandFailed unless it exits with 0. */
  check?: boolean | undefined;
}

/** @internal */
export type Said = Pick<types.SandboxServiceExecResponse, "started" | "exited" | "output" | "missingOutput"> &
  Partial<Record<StreamName, Uint8Array | types.OutputPart>> & { attached?: types.ProcessInfo; sandboxId?: string };

/** @internal What differs between the kinds of command. */
export interface Conduct {
  /** The method, and the requests that come before any stdin. */
  dial(command: Command, offsets: Record<StreamName, number>): [string, object, (AsyncIterable<object> | object[])?];
  resumes: boolean;
  /** Without it, controls go on the stream. */
  control?(command: Command, request: { signal?: number; cancel?: true; terminal?: types.Terminal }): Promise<unknown>;
  /** Closing leaves it running. */
  isGuest?: boolean;
  take?(said: Said): void;
  extras?(): Partial<Result>;
}

const UNREAD_BYTES_MAX = 1 << 20,
  CHUNK_OVERHEAD_BYTES = 256,
  SIGKILL = 9,
  SIGTERM = 15;

/** @internal */
export const argvOf = (command: Argv): object => (typeof command === "string" ? { shell: command } : { argv: command });

/** A command in flight. Iterating gives its output, and ends when it has exited; a stream that breaks for good throws
 * instead. It is held up while its output is not read. */
export class Command implements AsyncIterable<Chunk>, AsyncDisposable {
  /** Empty in a one-shot sandbox. */
  processId = "";
  sandboxId = "";
  pid = 0;
  exited: types.Exited | undefined;
  /** How often it was taken up again after a break. */
  reconnects = 0;

  readonly #session: Session;
  readonly #conduct: Conduct;
  readonly #decoder: Decoder;
  readonly #monitor = new Monitor();
  readonly #stdin = new Stdin();
  readonly #controls: object[] = [];
  readonly #unread: Chunk[] = [];
  readonly #hangUp = new AbortController();
  #unreadBytes = 0;
  #hasStarted = false;
  #end: { failure?: unknown } | undefined;

  private constructor(session: Session, conduct: Conduct, decoder: Decoder) {
    this.#session = session;
    this.#conduct = conduct;
    this.#decoder = decoder;
  }

  /** @internal Returns once it has started. */
  static async open(
    session: Session,
    conduct: Conduct,
    { stdin, signal }: Streaming,
    key: string = randomUUID(),
    decoder = new Decoder(),
  ): Promise<Command> {
    signal?.throwIfAborted();
    const command = new Command(session, conduct, decoder);
    const abort = (): void => void command.#close(signal?.reason);
    command.#stdin.isClosed = stdin === undefined;
    signal?.addEventListener("abort", abort);
    void command
      .#follow(key)
      .then(
        () => {
          command.#finish({});
        },
        (failure: unknown) => {
          command.#finish({ failure });
        },
      )
      .then(() => signal?.removeEventListener("abort", abort));
    await command.#monitor.until(() => command.#hasStarted || command.#end);
    if (!command.#hasStarted) throw command.#end?.failure;
    if (stdin !== undefined && stdin !== PIPE) void command.#feed(stdin);
    return command;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Chunk, void> {
    for (;;) {
      await this.#monitor.until(() => this.#unread.length || this.#end);
      const chunk = this.#unread.shift();
      if (!chunk) break;
      this.#unreadBytes -= chunk.data.length + CHUNK_OVERHEAD_BYTES;
      this.#monitor.notify();
      yield chunk;
    }
    if (this.#end && "failure" in this.#end) throw this.#end.failure;
  }

  /** Lines of text without their ends, from that stream or from both. */
  lines(stream?: StreamName): AsyncGenerator<string, void> {
    return lines(this, stream);
  }

  /** Waits for its end. The result has the output that had not been read. */
  async wait({ maxOutputBytes, check }: Waiting = {}): Promise<Result> {
    const result = await collect(
      this,
      () =>
        this.exited && {
          ...this.exited,
          processId: this.processId,
          sandboxId: this.sandboxId,
          ...this.#conduct.extras?.(),
        },
      maxOutputBytes,
    );
    return check ? result.check() : result;
  }

  /** Adds to its stdin, and waits while that is backed up. */
  async write(data: Data): Promise<void> {
    for await (const piece of piecesOf(data)) {
      if (await this.#add(piece)) continue;
      if (this.#end && "failure" in this.#end) throw this.#end.failure;
      throw this.exited
        ? new BothyError("PROCESS_ENDED", "the command has ended", "failed_precondition")
        : new BothyError("FAILED_PRECONDITION", "the command's stdin is closed; `stdin: PIPE` keeps it open");
    }
  }

  closeStdin(): void {
    this.#stdin.isClosed = true;
    this.#monitor.notify();
  }

  async resize(columns: number, rows: number): Promise<void> {
    await this.#control({ terminal: { columns, rows } });
  }

  /** Sends Linux's signal of that number to it and its descendants. */
  async signal(signal = SIGTERM): Promise<void> {
    await this.#control({ signal });
  }

  /** Ends it and its descendants. Its output up to then, and its exit, can still be read. */
  async cancel(): Promise<void> {
    await this.#control(this.#conduct.control ? { cancel: true } : { signal: SIGKILL });
  }

  /** Cancels it if it still runs, unless it was only attached to. */
  async close(): Promise<void> {
    await this.#close(new BothyError("CANCELED", "the command was closed"));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  async #close(failure: unknown): Promise<void> {
    const runs = this.#hasStarted && !this.exited && !this.#end && !this.#conduct.isGuest;
    this.#finish({ failure });
    // Failing this, it ends with its resume window.
    if (runs) await this.#conduct.control?.(this, { cancel: true }).catch(() => undefined);
  }

  /** Only the first end counts. */
  #finish(end: { failure?: unknown }): void {
    this.#end ??= end;
    this.#hangUp.abort();
    this.#monitor.notify();
  }

  async #control(request: Parameters<Required<Conduct>["control"]>[1]): Promise<void> {
    if (this.#conduct.control) await this.#conduct.control(this, request);
    else this.#controls.push(request);
    this.#monitor.notify();
  }

  async #add(piece: Uint8Array): Promise<boolean> {
    await this.#monitor.until(() => this.#stdin.hasRoom || (this.#end ?? this.exited));
    if (this.#end || this.exited || this.#stdin.isClosed) return false;
    this.#stdin.add(piece);
    this.#monitor.notify();
    return true;
  }

  async #feed(data: Data): Promise<void> {
    try {
      for await (const piece of piecesOf(data)) if (!(await this.#add(piece))) return;
      this.closeStdin();
    } catch (failure) {
      await this.#close(failure); // Never an end-of-file: the command would take a part of its input for the whole.
    }
  }

  /** The requests of one call. They end only with it, since their end would be that of the command's stdin. */
  async *#pump(early: AsyncIterable<object> | object[], call: { isReady: boolean; isOver: boolean }) {
    yield* early;
    for (let hasToldEnd = false; ;) {
      const isDue = () => this.#controls.length > 0 || this.#stdin.hasUnsent || this.#stdin.isClosed !== hasToldEnd;
      await this.#monitor.until(() => call.isOver || (call.isReady && isDue()));
      if (call.isOver) return;
      const control = this.#controls.shift(),
        stdin = control ? undefined : this.#stdin.take();
      hasToldEnd ||= !control && !stdin;
      this.#monitor.notify();
      yield control ?? (stdin ? { stdin } : { closeStdin: true });
    }
  }

  async #hear(said: Said): Promise<void> {
    const chunk = this.#decoder.chunk(said);
    if (chunk) await this.#monitor.until(() => this.#unreadBytes < UNREAD_BYTES_MAX || this.#end);
    for (const each of chunk ? [chunk] : said.exited ? this.#decoder.finish() : []) {
      this.#unread.push(each);
      this.#unreadBytes += each.data.length + CHUNK_OVERHEAD_BYTES;
    }
    this.exited ??= said.exited;
    this.#conduct.take?.(said);
  }

  #begin({ started, attached, sandboxId }: Said): void {
    if (attached?.stdinOpen) this.#stdin.resume(attached.stdinBytes);
    else if (attached) this.#stdin.discard();
    this.processId = attached?.id ?? started?.processId ?? "";
    this.pid = attached?.pid ?? started?.pid ?? 0;
    this.sandboxId = sandboxId ?? "";
    if (this.#hasStarted) this.reconnects++;
    this.#hasStarted = true;
  }

  async #follow(key: string): Promise<void> {
    const { signal } = this.#hangUp;
    for (const retries = new Retries(this.#conduct.resumes); ;) {
      const call = { isReady: false, isOver: false };
      const [name, first, early = []] = this.#conduct.dial(this, this.#decoder.offsets);
      const options = { signal, idempotencyKey: name === "process.attach" ? undefined : key };
      try {
        for await (const said of this.#session.open<Said>(name, first, this.#pump(early, call), options)) {
          if (!call.isReady) this.#begin(said);
          call.isReady = true;
          retries.progressed();
          await this.#hear(said);
          this.#monitor.notify();
        }
        if (this.exited) return;
        throw lost("the stream ended before the command had");
      } catch (error) {
        if (this.exited && this.#conduct.resumes) return;
        if (this.#hasStarted && !this.#conduct.resumes) throw error;
        call.isOver = true;
        await this.#session.pause(retries, error, signal);
      } finally {
        call.isOver = true;
        this.#monitor.notify();
      }
    }
  }
}
