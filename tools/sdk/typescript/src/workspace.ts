import type { Duplex } from "node:stream";
import { makeApi } from "./api.js";
import { gather } from "./code.js";
import type { CodeResult, Showing } from "./code.js";
import { argvOf, Command, PIPE } from "./command.js";
import type { Argv, Streaming, Waiting } from "./command.js";
import type { Data } from "./content.js";
import { hasReason } from "./errors.js";
import { Files } from "./files.js";
import type * as types from "./generated/types.js";
import type { Result } from "./output.js";
import { connect } from "./port.js";
import { inWorkspace, Process } from "./process.js";
import type { Patience } from "./process.js";
import type { Session } from "./session.js";
import type { CallOptions, Input } from "./values.js";

/** A request's fields, but for those that the workspace or an argument gives. */
export type Options<Request> = Omit<
  Input<Request>,
  "workspace" | "argv" | "shell" | "stdin" | "signal" | "closeStdin"
> &
  CallOptions;

const RESUME_WINDOW_MS = 60_000,
  RENEWALS_PER_EXPIRY = 3;

export class Workspace {
  readonly files: Files;
  readonly processes: Pick<types.ProcessService<"workspace">, "list" | "signal">;
  readonly services: types.ServiceService<"workspace">;
  readonly contexts: Omit<types.CodeService<"workspace">, "run">;
  readonly browser: types.BrowserService<"workspace">;
  readonly snapshots: types.SnapshotService<"workspace">;
  readonly volumes: Pick<types.VolumeService<"workspace">, "attach" | "detach">;
  readonly egress: Pick<types.EgressService<"workspace">, "get" | "update" | "listDecisions" | "suggest">;
  readonly routes: Omit<types.RouteService<"workspace">, "getProof">;
  readonly shares: types.ShareService<"workspace">;
  readonly #session: Session;
  readonly #api: types.Api;

  /** @internal */
  constructor(
    session: Session,
    /** So that it never reaches a later workspace of the same name. From `client.workspace`, whatever you gave. */
    readonly id: string,
    readonly name: string,
    /** The call that returned it made it. */
    readonly created = false,
  ) {
    const api = (this.#api = makeApi((this.#session = session), id));
    this.files = new Files(session, api.file, id);
    ({ process: this.processes, service: this.services, snapshot: this.snapshots, volume: this.volumes } = api);
    ({ egress: this.egress, route: this.routes, share: this.shares, code: this.contexts, browser: this.browser } = api);
  }

  /** As it is now. This never wakes it. */
  async info(options?: CallOptions): Promise<types.WorkspaceInfo> {
    return (await this.#api.workspace.get({}, options)).workspace;
  }

  async update(changes: Options<types.WorkspaceServiceUpdateRequest>): Promise<types.WorkspaceInfo> {
    return (await this.#api.workspace.update(...apart(changes))).workspace;
  }

  /** Of this month so far, at list prices, with its snapshots. */
  async cost(options?: CallOptions): Promise<types.Cost> {
    return (await this.#api.usage.getCost({}, options)).cost;
  }

  async start(options?: CallOptions): Promise<types.WorkspaceInfo> {
    return (await this.#api.workspace.start({}, options)).workspace;
  }

  /** Ends its processes and keeps its disk. */
  async stop(options: Options<types.WorkspaceServiceStopRequest> = {}): Promise<types.WorkspaceInfo> {
    return (await this.#api.workspace.stop(...apart(options))).workspace;
  }

  /** Freezes it now, as idleness would. */
  async sleep(options?: CallOptions): Promise<types.WorkspaceInfo> {
    return (await this.#api.workspace.sleep({}, options)).workspace;
  }

  /** Returns once the store has all that was written to its disk and its volumes. */
  async save(options?: CallOptions): Promise<types.WorkspaceInfo> {
    return (await this.#api.workspace.save({}, options)).workspace;
  }

  async delete({ missingOk, ...options }: CallOptions & { missingOk?: boolean } = {}): Promise<void> {
    try {
      await this.#api.workspace.delete({}, options);
    } catch (error) {
      if (!missingOk || !hasReason(error, "WORKSPACE_NOT_FOUND")) throw error;
    }
  }

  /** A new workspace with a copy of this one's disk, as it is now or as it was at the snapshot. */
  async fork({
    name,
    ...more
  }: Omit<Options<types.WorkspaceServiceForkRequest>, "names" | "count"> & { name?: string } = {}): Promise<Workspace> {
    return (await this.forkMany({ ...more, names: name ? [name] : [] }))[0] as Workspace;
  }

  /** So many forks, or one for each name, all of the same moment. If one cannot be made, none is kept. */
  async forkMany(options: Options<types.WorkspaceServiceForkRequest>): Promise<Workspace[]> {
    const { workspaces } = await this.#api.workspace.fork(...apart(options));
    return workspaces.map(({ id, name }) => new Workspace(this.#session, id, name, true));
  }

  /** Runs a command to its end. One that fails or passes its time limit is a result too, unless `check` is set. */
  async run(
    command: Argv,
    {
      check,
      maxOutputBytes,
      stdin = "",
      ...options
    }: Options<types.ProcessServiceExecRequest> & Waiting & { stdin?: Data } = {},
  ): Promise<Result> {
    return (await this.exec(command, { ...options, stdin })).wait({ check, maxOutputBytes });
  }

  /** Starts a command and streams it. If this client goes away, the command waits `resumeWindowMs` for it, by default a
   * minute, and is then killed. */
  exec(
    command: Argv,
    { stdin, ...options }: Options<types.ProcessServiceExecRequest> & Streaming = {},
  ): Promise<Command> {
    const [fields, { signal, idempotencyKey }] = apart(options);
    const request = { resumeWindowMs: RESUME_WINDOW_MS, ...fields, ...argvOf(command) };
    return Command.open(
      this.#session,
      inWorkspace(this.#api.process, this.id, request),
      { stdin: stdin ?? (fields.terminal && PIPE), signal },
      idempotencyKey,
    );
  }

  /** Starts a command that outlives this client. The workspace keeps its output. */
  async spawn(command: Argv, options: Options<types.ProcessServiceStartRequest> = {}): Promise<Process> {
    return this.process((await this.#api.process.start(...apart({ ...options, ...argvOf(command) }))).processId);
  }

  /** Runs Python or JavaScript in a context that keeps its variables. Code that fails is a result too. */
  runCode(
    code: string,
    {
      onStdout,
      onStderr,
      onValue,
      maxOutputBytes,
      ...options
    }: Omit<Options<types.CodeServiceRunRequest>, "code"> & Showing = {},
  ): Promise<CodeResult> {
    return gather(this.#api.code.run(...apart({ ...options, code })), { onStdout, onStderr, onValue, maxOutputBytes });
  }

  /** Makes no call. */
  process(id: string): Process {
    return new Process(this.#session, this.#api.process, this.id, id);
  }

  /** Until the port accepts connections inside the workspace. */
  async waitForPort(port: number, { signal, timeoutMs }: Patience = {}): Promise<void> {
    await this.#api.process.wait({ port, timeoutMs }, { signal });
  }

  /** A TCP connection to any of its ports, exposed or not. */
  connect(port: number, { signal }: Pick<CallOptions, "signal"> = {}): Promise<Duplex> {
    return this.#session.repeat(true, signal, () => connect(this.#api.port, port, signal));
  }
}

/** A workspace that is deleted when it is closed. Until then, this keeps it from expiring. */
export class Sandbox extends Workspace implements AsyncDisposable {
  readonly #renewal: NodeJS.Timeout;

  /** @internal */
  constructor(session: Session, { id, name }: types.WorkspaceInfo, expireAfterMs: number) {
    super(session, id, name, true);
    this.#renewal = setInterval(
      () =>
        void this.start().catch((error: unknown) => {
          if (hasReason(error, "WORKSPACE_NOT_FOUND", "CANCELED", "UNAUTHENTICATED")) clearInterval(this.#renewal);
        }),
      Math.min(expireAfterMs / RENEWALS_PER_EXPIRY, 2 ** 31 - 1),
    ).unref();
  }

  async close(): Promise<void> {
    clearInterval(this.#renewal);
    await this.delete({ missingOk: true });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }
}

/** @internal A request's fields, and the call's options. */
export function apart<T extends CallOptions>({
  signal,
  idempotencyKey,
  ...fields
}: T): [Omit<T, keyof CallOptions>, CallOptions] {
  return [fields, { signal, idempotencyKey }];
}
