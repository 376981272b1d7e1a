// Bytes on their way: in memory, or piece by piece.
import { keyFor, only } from "./session.js";
import type { Session } from "./session.js";
import type { CallOptions, Many } from "./values.js";

/** Text is sent as UTF-8. A Node stream, or a web one, is such an iterable. */
export type Data = string | Uint8Array | Many<string | Uint8Array>;

const PIECE_BYTES = 256 << 10;

const isWhole = (data: Data): data is string | Uint8Array => typeof data === "string" || data instanceof Uint8Array;

/** @internal */
export async function* piecesOf(data: Data): AsyncGenerator<Uint8Array, void> {
  for await (const item of isWhole(data) ? [data] : data) {
    if (!isWhole(item)) throw new TypeError("content must be text or bytes");
    const bytes = typeof item === "string" ? Buffer.from(item) : item;
    for (let at = 0; at < bytes.length; at += PIECE_BYTES) yield bytes.subarray(at, at + PIECE_BYTES);
  }
}

/** @internal */
export async function* contentsOf(responses: AsyncIterable<{ content: Uint8Array }>): AsyncGenerator<Uint8Array, void> {
  for await (const { content } of responses) if (content.length) yield content;
}

/** @internal For a method whose later requests have only `content`. Data that can be had again is sent again after a
 * break: that which is in memory, or which a function makes. */
export function sendContent<Response>(
  session: Session,
  name: string,
  first: object,
  data: Data | (() => Data),
  harmless: boolean,
  options: CallOptions,
): Promise<Response> {
  const keyed = harmless ? options : { ...options, idempotencyKey: keyFor(name, options) };
  async function* rest(): AsyncGenerator<object> {
    for await (const content of piecesOf(typeof data === "function" ? data() : data)) yield { content };
  }
  const attempt = (): Promise<Response> => only(session.open<Response>(name, first, rest(), keyed));
  return typeof data === "function" || isWhole(data) ? session.repeat(harmless, options.signal, attempt) : attempt();
}
