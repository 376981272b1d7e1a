import { BothyError } from "./errors.js";

const UNSENT_BYTES_MAX = 1 << 20;
/** The cluster does not acknowledge input. This is well above what its windows let be in transit. */
const SENT_BYTES_KEPT = 16 << 20;
const SMALL_BYTES = 4096;

/** Small pieces are put together, so that a bound on bytes is one on memory. */
function join(pieces: Uint8Array[], piece: Uint8Array): void {
  const last = pieces.at(-1);
  if (last && last.length + piece.length <= SMALL_BYTES) pieces[pieces.length - 1] = Buffer.concat([last, piece]);
  else pieces.push(piece);
}

/** A command's input on its way, kept so that it can be sent again after a break. No I/O. */
export class Stdin {
  isClosed = false;
  #unsent: Uint8Array[] = [];
  readonly #sent: Uint8Array[] = [];
  #unsentBytes = 0;
  #keptBytes = 0;
  /** Where the next byte goes in the command's stdin. */
  #offset = 0;

  get hasRoom(): boolean {
    return this.#unsentBytes < UNSENT_BYTES_MAX;
  }

  get hasUnsent(): boolean {
    return this.#unsent.length > 0;
  }

  add(piece: Uint8Array): void {
    this.#unsentBytes += piece.length;
    join(this.#unsent, Buffer.from(piece)); // A copy, since the caller may use its buffer again.
  }

  take(): Uint8Array | undefined {
    const piece = this.#unsent.shift();
    if (!piece) return undefined;
    this.#unsentBytes -= piece.length;
    this.#offset += piece.length;
    this.#keptBytes += piece.length;
    join(this.#sent, piece);
    while (this.#keptBytes - (this.#sent[0]?.length ?? 0) >= SENT_BYTES_KEPT)
      this.#keptBytes -= this.#sent.shift()?.length ?? 0;
    return piece;
  }

  /** The command takes no more. */
  discard(): void {
    this.isClosed = true;
    this.#unsent = [];
    this.#unsentBytes = 0;
  }

  /** The command has been given so many bytes: what was sent beyond them is unsent again. */
  resume(offset: number): void {
    let lostBytes = this.#sent.length ? this.#offset - offset : 0;
    if (lostBytes < 0 || lostBytes > this.#keptBytes) {
      throw new BothyError(
        "DATA_LOSS",
        `cannot resume the command's input: it has taken ${offset} bytes, and ${this.#offset} were sent`,
      );
    }
    this.#offset = offset;
    this.#keptBytes -= lostBytes;
    this.#unsentBytes += lostBytes;
    for (let piece; lostBytes > 0 && (piece = this.#sent.pop());) {
      if (piece.length > lostBytes) this.#sent.push(piece.subarray(0, -lostBytes));
      this.#unsent.unshift(piece.subarray(-lostBytes));
      lostBytes -= piece.length;
    }
  }
}
