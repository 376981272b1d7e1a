import { Duplex, PassThrough } from "node:stream";
import { piecesOf } from "./content.js";
import type * as types from "./generated/types.js";

/** @internal A connection to a workspace's port, whose two directions end apart. */
export async function connect(api: types.PortService, port: number, signal?: AbortSignal): Promise<Duplex> {
  const outgoing = new PassThrough(),
    hangUp = new AbortController();
  async function* requests(): AsyncGenerator<Partial<types.PortServiceForwardRequest>> {
    yield { port };
    for await (const data of piecesOf(outgoing)) yield { data };
  }
  const responses = api.forward(requests(), {
    signal: signal ? AbortSignal.any([signal, hangUp.signal]) : hangUp.signal,
  });
  await responses.next();

  /** After the other side's end it goes on by itself, for the call's status. */
  async function receive(): Promise<void> {
    for (let next; !(next = await responses.next()).done;) {
      const wantsMore = !next.value.data.length || connection.push(next.value.data);
      if (next.value.end) connection.push(null);
      else if (!wantsMore)
        await new Promise<void>((resume) => {
          wake = resume;
        });
    }
  }
  let wake = (): void => undefined;
  const connection = new Duplex({
    read() {
      wake();
    },
    write(data: Buffer, _, done) {
      outgoing.write(data, done);
    },
    final(done) {
      outgoing.end(done);
    },
    destroy(error, done) {
      // To hang up after both ends would drop what is still on its way.
      if (error || !this.readableEnded || !this.writableFinished) hangUp.abort();
      wake();
      done(error);
    },
  });
  outgoing.on("error", (error) => connection.destroy(error));
  receive().catch((error: unknown) => connection.destroy(error as Error));
  return connection;
}
