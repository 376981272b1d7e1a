import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { makeApi } from "./api.js";
import { makeBlobs, makeBuilds, makeReleases } from "./builds.js";
import type { Blobs, Builds, Following, Releases } from "./builds.js";
import { argvOf, Command, PIPE } from "./command.js";
import type { Argv, Streaming, Waiting } from "./command.js";
import { Connections } from "./connections.js";
import type { Data } from "./content.js";
import type * as types from "./generated/types.js";
import { oneShot } from "./oneshot.js";
import type { Transfers } from "./oneshot.js";
import type { Result } from "./output.js";
import { Session } from "./session.js";
import { authorities, choose } from "./settings.js";
import type { Settings } from "./settings.js";
import { makeComments, makeTasks } from "./tasks.js";
import type { Comments, Tasks } from "./tasks.js";
import type { CallOptions, Input } from "./values.js";
import { apart, Sandbox, Workspace } from "./workspace.js";
import type { Options } from "./workspace.js";

export type RunOptions = Omit<Options<types.SandboxServiceExecRequest>, "inputs" | "moreInputs"> & Transfers;

export interface Workspaces {
  /** Returns when it runs. If the name is taken, returns that workspace, unless it differs from what is asked. */
  create(options?: Options<types.WorkspaceServiceCreateRequest>): Promise<Workspace>;
  /** By name or id. */
  get(workspace: string, options?: CallOptions): Promise<Workspace>;
  list: types.WorkspaceService["list"];
}

function openSession(settings: Settings): Session {
  const { url, token, adminToken, caFile } = choose(settings),
    { BOTHY_TENANT: named = "" } = process.env;
  // A program that chose its token is not switched to the operator's.
  const tenant = settings.tenant ?? (named && !settings.token ? named : undefined);
  return new Session(
    new Connections(url, authorities(caFile)),
    { token, adminToken, tenant },
    settings.timeoutMs ?? 120_000,
    settings.retryForMs ?? 60_000,
  );
}

/** One cluster. Any number of calls may be made at once. An idle client does not keep the program running. */
export class Client implements Disposable {
  readonly url: string;
  /** Every method of the API, by its service: `client.api.volume.create({ name: "data" })`. */
  readonly api: types.Api;
  readonly workspaces: Workspaces;
  readonly blobs: Blobs;
  readonly builds: Builds;
  readonly releases: Releases;
  readonly tasks: Tasks;
  readonly reviews: types.ReviewService;
  readonly comments: Comments;
  readonly #session: Session;
  readonly #ownsConnections: boolean;

  /** What is not given comes from the environment, and then from the profile that `bothy up` saved. */
  constructor(settings: Settings = {}) {
    const session = (this.#session = settings instanceof Session ? settings : openSession(settings));
    const api = (this.api = makeApi(session));
    this.#ownsConnections = session !== settings;
    this.url = session.connections.url;
    this.blobs = makeBlobs(session, api.blob);
    this.builds = makeBuilds(session, api.build);
    this.releases = makeReleases(api.release, this.builds);
    this.tasks = makeTasks(api.task);
    this.reviews = api.review;
    this.comments = makeComments(api.comment);
    this.workspaces = {
      async create(options = {}) {
        const { workspace, created } = await api.workspace.create(...apart(options));
        return new Workspace(session, workspace.id, workspace.name, created);
      },
      async get(reference, options) {
        const { workspace } = await api.workspace.get({ workspace: reference }, options);
        return new Workspace(session, workspace.id, workspace.name);
      },
      list: api.workspace.list,
    };
  }

  /** Cancels its open calls. Does nothing for a client that was derived from another. */
  close(): void {
    if (this.#ownsConnections) this.#session.connections.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  /** A client that acts for that tenant with the operator's key. It shares this one's connections. */
  forTenant(tenant: string): Client {
    return new Client(this.#session.as({ tenant, isOperator: false }));
  }

  /** Likewise for no tenant: it lists across all, and manages the operator's own principals and keys. */
  asOperator(): Client {
    return new Client(this.#session.as({ tenant: undefined, isOperator: true }));
  }

  /** Likewise with that token, and no other. */
  withToken(token: string): Client {
    return new Client(this.#session.as({ token, adminToken: "", tenant: undefined, isOperator: false }));
  }

  /** By name or id. Unlike `workspaces.get` it makes no call, so it suits a token that may not get it. */
  workspace(workspace: string): Workspace {
    return new Workspace(this.#session, workspace, workspace);
  }

  /** A workspace to close when you are done. Should this program die, the cluster deletes it once it has been idle for
   * `expireAfterMs`, by default 5 minutes. */
  async sandbox({
    expireAfterMs = 300_000,
    ...options
  }: Omit<Options<types.WorkspaceServiceCreateRequest>, "name" | "idle"> & {
    expireAfterMs?: number;
  } = {}): Promise<Sandbox> {
    if (!(expireAfterMs > 0))
      throw new TypeError("a sandbox must expire; for one that does not, use workspaces.create");
    // Named here, so that a repeat finds it even if the scheduler has forgotten the key.
    const name = `sandbox-${randomUUID().replaceAll("-", "").slice(0, 20)}`;
    const idle = { sleepAfterMs: 0, stopAfterMs: 0, expireAfterMs };
    const { workspace } = await this.api.workspace.create(...apart({ ...options, name, idle }));
    return new Sandbox(this.#session, workspace, expireAfterMs);
  }

  /** As `Workspace.run`, in a fresh container that goes with the command. `timeoutMs` is 10 minutes by default. */
  async run(
    command: Argv,
    { check, maxOutputBytes, stdin = "", ...options }: RunOptions & Waiting & { stdin?: Data } = {},
  ): Promise<Result> {
    return (await this.exec(command, { ...options, stdin })).wait({ check, maxOutputBytes });
  }

  /** As `Workspace.exec`, in a fresh container that goes with the command or with the connection. */
  exec(command: Argv, { stdin, inputs, ...options }: RunOptions & Streaming = {}): Promise<Command> {
    const [fields, { signal, idempotencyKey }] = apart(options);
    return Command.open(
      this.#session,
      oneShot({ ...fields, ...argvOf(command) }, inputs),
      { stdin: stdin ?? (fields.terminal && PIPE), signal },
      idempotencyKey,
    );
  }

  /** Builds a local directory or a source, by its bothy.yaml or Dockerfile, for `environment`: by default "preview".
   * Returns once its release serves, or waits for approval. */
  async deploy(
    from: string | Input<types.Source>,
    { onLog, ...options }: Omit<Options<types.BuildServiceCreateRequest>, "source"> & Pick<Following, "onLog"> = {},
  ): Promise<types.Release> {
    const { signal, pipeline } = options;
    const source =
      typeof from !== "string"
        ? from
        : await this.blobs.pack(from, {
            signal,
            dockerfile: pipeline ? undefined : dockerfileIn(from, options.file),
          });
    const { build } = await this.builds.create(...apart({ environment: "preview", ...options, source }));
    return this.releases.wait((await this.builds.wait(build.id, { signal, onLog })).release, { signal, onLog });
  }
}

/** Whose .dockerignore counts in the upload. The cluster makes the same choice. */
function dockerfileIn(directory: string, file: string | undefined): string | undefined {
  if (file) return /Dockerfile|Containerfile/.test(file) ? file : undefined;
  return existsSync(join(directory, "bothy.yaml")) ? undefined : "Dockerfile";
}
