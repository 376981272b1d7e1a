// What is added to the services of builds: uploading a directory, and waiting for an end.
import { contentsOf, sendContent } from "./content.js";
import type { Data } from "./content.js";
import { BothyError, lost } from "./errors.js";
import type * as types from "./generated/types.js";
import { Retries } from "./retry.js";
import type { Session } from "./session.js";
import { packSource } from "./tree.js";
import type { CallOptions } from "./values.js";

export interface Following extends Pick<CallOptions, "signal"> {
  /** Takes a step's name, and the next part of its log. */
  onLog?: ((step: string, part: Uint8Array) => void) | undefined;
  /** Throw if it fails, with its `stateReason`. Default true. */
  check?: boolean | undefined;
}

/** Sources, artifacts and layers, known by their digest. */
export interface Blobs {
  create(data: Data, options?: CallOptions): Promise<types.BlobServiceCreateResponse>;
  /** A local directory as a source: without .git, or what .bothyignore lists; and for a Dockerfile at that path in it,
   * nor what .dockerignore does. */
  pack(directory: string, options?: CallOptions & { dockerfile?: string | undefined }): Promise<{ blobDigest: string }>;
  /** A directory comes as a tar file. */
  read(digest: string, options?: CallOptions): AsyncGenerator<Uint8Array, void>;
}

export interface Builds extends types.BuildService {
  /** For its end, through breaks. */
  wait(build: string, options?: Following): Promise<types.Build>;
}

export interface Releases extends types.ReleaseService {
  /** For the end of its rollout. It does not wait for approval. */
  wait(release: string, options?: Following): Promise<types.Release>;
}

/** @internal */
export function makeBlobs(session: Session, api: types.BlobService): Blobs {
  const create = (data: Data | (() => Data), options: CallOptions = {}) =>
    sendContent<types.BlobServiceCreateResponse>(session, "blob.create", {}, data, true, options);
  return {
    create,
    pack: async (directory, { dockerfile, ...options } = {}) => ({
      blobDigest: (await create(() => packSource(directory, dockerfile), options)).digest,
    }),
    read: (digest, options) => contentsOf(api.read({ digest }, options)),
  };
}

function checked(build: types.Build): types.Build {
  if (build.state === "succeeded" && !build.stateReason) return build;
  throw new BothyError(build.stateReason, `build ${build.id}: ${build.stateMessage}`, "failed_precondition");
}

/** Each call sends the logs from their start, so after a break what has been had is skipped. */
async function* watch(session: Session, request: object = {}, options: CallOptions = {}) {
  const hadBytes = new Map<number, number>();
  for (const retries = new Retries(true); ;) {
    const inThisCall = new Set<number>();
    try {
      for await (const news of session.open<types.BuildServiceWatchResponse>("build.watch", request, [], options)) {
        retries.progressed();
        if (news.build) {
          yield news;
          continue;
        }
        const { stepIndex, offsetBytes } = news;
        const known = offsetBytes === 0 && inThisCall.has(stepIndex) ? 0 : (hadBytes.get(stepIndex) ?? 0);
        const log = news.log.subarray(Math.max(known - offsetBytes, 0));
        inThisCall.add(stepIndex);
        hadBytes.set(stepIndex, Math.max(known, offsetBytes + news.log.length));
        if (log.length) yield { stepIndex, log, offsetBytes: Math.max(known, offsetBytes) };
      }
      return;
    } catch (error) {
      await session.pause(retries, error, options.signal);
    }
  }
}

/** @internal */
export function makeBuilds(session: Session, api: types.BuildService): Builds {
  return {
    ...api,
    watch: (request, options) => watch(session, request, options),
    async wait(id, { signal, onLog, check = true } = {}) {
      let build: types.Build | undefined;
      for await (const news of watch(session, { build: id, noLogs: !onLog }, { signal })) {
        if (news.build) build = news.build;
        else onLog?.(build?.steps[news.stepIndex]?.name ?? "", news.log);
      }
      if (!build?.endTime) throw lost("the stream ended before the build had");
      return check ? checked(build) : build;
    },
  };
}

/** @internal */
export function makeReleases(api: types.ReleaseService, builds: Builds): Releases {
  return {
    ...api,
    async wait(id, { check = true, ...options } = {}) {
      const get = async () => (await api.get({ release: id }, { signal: options.signal })).release;
      const before = await get();
      if (!before.rolloutBuild) return before;
      const rollout = await builds.wait(before.rolloutBuild, { ...options, check: false }),
        release = await get();
      if (check && !release.serveTime) checked(rollout);
      return release;
    },
  };
}
