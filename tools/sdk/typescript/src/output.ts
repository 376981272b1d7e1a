// A command's output: bytes at their offsets, and the text that they make. No I/O.
import { BothyError } from "./errors.js";
import type { Denial, Exited, Interruption, OutputPart } from "./generated/types.js";

export type StreamName = "stdout" | "stderr";

/** A piece of stdout or stderr. */
export interface Chunk {
  stream: StreamName;
  data: Uint8Array;
  /** As UTF-8. A character that lies across two chunks is in the second, and a byte that is not UTF-8 is U+FFFD. */
  text: string;
  offsetBytes: number;
  /** This much, just before `data`, is no longer kept. */
  droppedBytes: number;
}

const STREAMS = ["stdout", "stderr"] as const;
const KEPT_BYTES_DEFAULT = 64 << 20,
  LINE_CHARS_MAX = 1 << 20;
const newDecoder = () => new TextDecoder("utf-8", { ignoreBOM: true });

/** @internal Follows both streams through any number of calls. */
export class Decoder {
  readonly #text = { stdout: newDecoder(), stderr: newDecoder() };

  constructor(readonly offsets = { stdout: 0, stderr: 0 }) {}

  chunk(response: Partial<Record<StreamName, Uint8Array | OutputPart>>): Chunk | undefined {
    const stream = response.stdout ? "stdout" : "stderr",
      part = response[stream],
      expected = this.offsets[stream];
    if (!part) return undefined;
    const [data, offsetBytes] = part instanceof Uint8Array ? [part, expected] : [part.content, part.offsetBytes];
    if (offsetBytes < expected)
      throw new BothyError(
        "DATA_LOSS",
        `the cluster sent ${stream} from byte ${offsetBytes}, and ${expected} was next`,
      );
    this.offsets[stream] = offsetBytes + data.length;
    const cut = offsetBytes > expected ? this.#text[stream].decode() : "";
    const text = cut + this.#text[stream].decode(data, { stream: true });
    return { stream, data, text, offsetBytes, droppedBytes: offsetBytes - expected };
  }

  /** For a stream that ends in the middle of a character. */
  finish(): Chunk[] {
    return STREAMS.map((stream) => ({
      stream,
      data: new Uint8Array(),
      text: this.#text[stream].decode(),
      offsetBytes: this.offsets[stream],
      droppedBytes: 0,
    })).filter((chunk) => chunk.text);
  }
}

/** Lines of text without their ends, from that stream or from both. One of over a million characters is cut. */
export async function* lines(chunks: AsyncIterable<Chunk>, only?: StreamName): AsyncGenerator<string, void> {
  const begun = { stdout: "", stderr: "" };
  for await (const { stream, text } of chunks) {
    if (only && stream !== only) continue;
    const parts = (begun[stream] + text).split(/\r?\n/);
    begun[stream] = (parts.at(-1)?.length ?? 0) < LINE_CHARS_MAX ? (parts.pop() ?? "") : "";
    yield* parts;
  }
  yield* STREAMS.map((stream) => begun[stream]).filter(Boolean);
}

/** A command that has ended. */
export class Result {
  exitCode = 0;
  /** The limit or signal that ended it. */
  interruption: Interruption | undefined;
  /** What its workspace or sandbox was denied, or could not reach, while it ran. */
  denials: Denial[] = [];
  /** What a sandbox connected to, each as HOST:PORT. */
  hosts: string[] = [];
  stdoutData: Uint8Array = new Uint8Array();
  stderrData: Uint8Array = new Uint8Array();
  /** What it wrote and is not here: past `maxOutputBytes`, or no longer kept by the workspace. */
  stdoutDroppedBytes = 0;
  stderrDroppedBytes = 0;
  processId = "";
  sandboxId = "";
  /** The content of each file at or beneath a sandbox's `outputs`. */
  outputs = new Map<string, Uint8Array>();
  missingOutputs: string[] = [];

  get stdout(): string {
    return newDecoder().decode(this.stdoutData);
  }

  get stderr(): string {
    return newDecoder().decode(this.stderrData);
  }

  /** Throws CommandFailed unless it exited with 0. */
  check(): this {
    if (this.exitCode) throw new CommandFailed(this);
    return this;
  }
}

export class CommandFailed extends BothyError {
  override name = "CommandFailed";

  constructor(readonly result: Result) {
    const why = [
      result.interruption?.message ?? result.stderr.trim().slice(-500),
      ...result.denials.map((denial) => `${denial.host}: ${denial.message}`),
    ].filter(Boolean);
    super("COMMAND_FAILED", [`the command exited with ${result.exitCode}`, ...why].join("; "), "failed_precondition");
  }
}

/** @internal Reads them all, and keeps the first so many bytes of each stream. */
export async function collect(
  chunks: AsyncIterable<Chunk>,
  ending: () => (Exited & Partial<Result>) | undefined,
  bytesMax = KEPT_BYTES_DEFAULT,
): Promise<Result> {
  const result = new Result(),
    room = { stdout: bytesMax, stderr: bytesMax };
  const kept = { stdout: [] as Uint8Array[], stderr: [] as Uint8Array[] };
  for await (const { stream, data, droppedBytes } of chunks) {
    const part = data.subarray(0, room[stream]);
    if (part.length) kept[stream].push(part);
    room[stream] -= part.length;
    result[`${stream}DroppedBytes`] += droppedBytes + data.length - part.length;
  }
  return Object.assign(result, ending(), {
    stdoutData: Buffer.concat(kept.stdout),
    stderrData: Buffer.concat(kept.stderr),
  });
}
