import type { ClientHttp2Stream, Http2Session } from "node:http2";
import { addAbortSignal } from "node:stream";
import type { Transport } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { BothyError } from "./errors.js";

/** An edge takes 128 at once. One more would wait for them, though it might be the very one that ends them. */
const CALLS_PER_CONNECTION = 100;
/** Twice this finds a connection that died in silence, which must happen well inside a command's resume window. */
const PING_MS = 10_000;

const RESET_CHECK_MS = 250;

/**
 * If a reset comes while Node's HTTP/2 is writing, it drops the error and stops reading, so nothing would be heard until
 * a ping timed out. The kernel knows, and only the socket's handle will ask it afresh.
 */
function watchForReset(session: Http2Session): void {
  const timer = setInterval(() => {
    const socket = session.socket as { _handle?: { getpeername?(into: object): number } | null } | undefined;
    if (session.destroyed) clearInterval(timer);
    else if ((socket?._handle?.getpeername?.({}) ?? 0) < 0)
      session.destroy(Object.assign(new Error("the connection was reset"), { code: "ECONNRESET" }));
  }, RESET_CHECK_MS).unref();
}

/** Mends two habits of Node's streams, each of which would lose data. */
class Manager extends Http2SessionManager {
  #watched: Http2Session | undefined;

  override async request(...what: Parameters<Http2SessionManager["request"]>): Promise<ClientHttp2Stream> {
    const stream = await super.request(...what);
    if (stream.session && stream.session !== this.#watched) watchForReset((this.#watched = stream.session));
    // A stream is "aborted" if the cluster finishes first, and an iterator that knows this drops what is still unread.
    Object.defineProperty(stream, "aborted", { value: undefined });
    // To close one ends its requests before it resets it, so that a part of an upload could pass for the whole.
    stream.close = () => addAbortSignal(AbortSignal.abort(), stream);
    return stream;
  }
}

interface Connection {
  manager: Http2SessionManager;
  transport: Transport;
  calls: Set<AbortController>;
}

export class Connections {
  hasAnswered = false;
  #isClosed = false;
  readonly #all: Connection[] = [];

  constructor(
    readonly url: string,
    private readonly ca: string | undefined,
  ) {}

  take(): Connection {
    if (this.#isClosed) throw new BothyError("CANCELED", "the client is closed");
    const found = this.#all.find((each) => each.calls.size < CALLS_PER_CONNECTION);
    if (found) return found;
    const manager = new Manager(
      this.url,
      { pingIntervalMs: PING_MS, pingTimeoutMs: PING_MS },
      { ca: this.ca, settings: { initialWindowSize: 2 << 20 } },
    );
    const transport = createGrpcTransport({ baseUrl: this.url, sessionManager: manager, acceptCompression: [] });
    this.#all.push({ manager, transport, calls: new Set() });
    return this.take();
  }

  close(): void {
    this.#isClosed = true;
    for (const { manager, calls } of this.#all.splice(0)) {
      for (const call of calls) call.abort(new BothyError("CANCELED", "the client is closed"));
      manager.abort();
    }
  }
}
