import { Command, PIPE } from "./command.js";
import type { Conduct, Streaming, Waiting } from "./command.js";
import { piecesOf } from "./content.js";
import type { Data } from "./content.js";
import { BothyError, lost } from "./errors.js";
import type * as types from "./generated/types.js";
import { collect, Decoder } from "./output.js";
import type { Chunk, Result } from "./output.js";
import type { Session } from "./session.js";
import type { CallOptions } from "./values.js";

export interface Offsets {
  stdoutOffsetBytes?: number | undefined;
  stderrOffsetBytes?: number | undefined;
}

export type Patience = Pick<CallOptions, "signal"> & { timeoutMs?: number | undefined };

const decoderAt = (from: Offsets) =>
  new Decoder({ stdout: from.stdoutOffsetBytes ?? 0, stderr: from.stderrOffsetBytes ?? 0 });

/** @internal A workspace's command: through Exec if there is such a request, and through Attach from then on. */
export function inWorkspace(api: types.ProcessService, workspace: string, start: object | string): Conduct {
  return {
    resumes: true,
    isGuest: typeof start === "string",
    dial(command, offsets) {
      const processId = typeof start === "string" ? start : command.processId;
      if (!processId) return ["process.exec", { ...(start as object), workspace }];
      return [
        "process.attach",
        { workspace, processId, stdoutOffsetBytes: offsets.stdout, stderrOffsetBytes: offsets.stderr },
      ];
    },
    control: ({ processId }, request) => (request.terminal ? api.resize : api.signal)({ processId, ...request }),
  };
}

/** A command in a workspace, running or ended. Dropping this does nothing to it. */
export class Process {
  readonly #session: Session;
  readonly #api: types.ProcessService;
  readonly #workspace: string;

  /** @internal */
  constructor(
    session: Session,
    api: types.ProcessService,
    workspace: string,
    readonly id: string,
  ) {
    this.#session = session;
    this.#api = api;
    this.#workspace = workspace;
  }

  /** Leaves a workspace that is asleep or stopped as it is. */
  async info(): Promise<types.ProcessInfo> {
    for await (const process of this.#api.list({ all: true, pageSize: 1000 }))
      if (process.id === this.id) return process;
    throw new BothyError("PROCESS_NOT_FOUND", `the workspace has no process ${this.id}`, "not_found");
  }

  /** What it has written so far, or with `follow` up to its end. After a break it goes on at the very byte. */
  async *output({ signal, ...more }: Offsets & Pick<CallOptions, "signal"> & { follow?: boolean } = {}): AsyncGenerator<
    Chunk,
    types.Exited | undefined
  > {
    const decoder = decoderAt(more);
    let exited;
    for await (const response of this.#api.read({ processId: this.id, ...more }, { signal })) {
      const chunk = decoder.chunk(response);
      if (chunk) yield chunk;
      exited ??= response.exited;
    }
    if (more.follow && !exited) throw lost("the stream ended before the command had");
    yield* decoder.finish();
    return exited;
  }

  /** Waits for its end, and returns that with its output. */
  async result({ signal, maxOutputBytes, check }: Waiting & Pick<CallOptions, "signal"> = {}): Promise<Result> {
    let exited: types.Exited | undefined;
    const output = this.output({ follow: true, signal });
    const chunks = (async function* () {
      exited = yield* output;
    })();
    const result = await collect(chunks, () => exited && { ...exited, processId: this.id }, maxOutputBytes);
    return check ? result.check() : result;
  }

  /** Joins it. Closing what this returns leaves it running. */
  attach({ signal, ...from }: Offsets & Pick<Streaming, "signal"> = {}): Promise<Command> {
    return Command.open(
      this.#session,
      inWorkspace(this.#api, this.#workspace, this.id),
      { stdin: PIPE, signal },
      undefined,
      decoderAt(from),
    );
  }

  /** For its end. Past `timeoutMs`, DEADLINE_EXCEEDED. */
  async wait({ signal, timeoutMs }: Patience = {}): Promise<types.Exited> {
    return (await this.#api.wait({ processId: this.id, timeoutMs }, { signal })).process?.exited as types.Exited;
  }

  async waitForPort(port: number, { signal, timeoutMs }: Patience = {}): Promise<void> {
    await this.#api.wait({ processId: this.id, port, timeoutMs }, { signal });
  }

  /** Returns the first line of its output that matches this POSIX extended regular expression. */
  async waitForLine(outputPattern: string, { signal, timeoutMs }: Patience = {}): Promise<string> {
    const { line } = await this.#api.wait({ processId: this.id, outputPattern, timeoutMs }, { signal });
    return new TextDecoder().decode(line);
  }

  /** It must have been spawned with `openStdin`, or a terminal. */
  async write(data: Data): Promise<void> {
    for await (const stdin of piecesOf(data)) await this.#api.write({ processId: this.id, stdin });
  }

  async closeStdin(): Promise<void> {
    await this.#api.write({ processId: this.id, closeStdin: true });
  }

  async resize(columns: number, rows: number): Promise<void> {
    await this.#api.resize({ processId: this.id, terminal: { columns, rows } });
  }

  /** Default SIGTERM. */
  async signal(signal?: number): Promise<void> {
    await this.#api.signal({ processId: this.id, signal });
  }

  /** Ends it as a time limit would: SIGTERM and then, after its grace period, SIGKILL. */
  async cancel(): Promise<void> {
    await this.#api.signal({ processId: this.id, cancel: true });
  }
}
