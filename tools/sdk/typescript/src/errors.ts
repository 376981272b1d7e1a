import { Code, ConnectError } from "@connectrpc/connect";
import type { KnownReason } from "./generated/types.js";

/** CONNECTION_LOST and COMMAND_FAILED are the SDK's own. A newer cluster may give one that is not listed. */
export type Reason = KnownReason | "CONNECTION_LOST" | "COMMAND_FAILED" | (string & {});

/** Every failure of a call. Match on `reason`; if it is one that you do not know, go by `code`. */
export class BothyError extends Error {
  override name = "BothyError";

  constructor(
    readonly reason: Reason,
    message: string,
    /** gRPC's, such as "not_found". */
    readonly code: string = reason.toLowerCase(),
    /** When the same call may succeed, if the cluster has said. */
    readonly retryAfterMs?: number,
  ) {
    super(message);
  }
}

export function hasReason(error: unknown, ...reasons: Reason[]): error is BothyError {
  return error instanceof BothyError && reasons.includes(error.reason);
}

/** @internal */
export function lost(message: string): BothyError {
  return new BothyError("CONNECTION_LOST", message, "unavailable");
}

function retryAfterMs(fields: Headers): number | undefined {
  const ms = fields.get("grpc-retry-pushback-ms") ?? "",
    seconds = fields.get("retry-after") ?? "";
  return /^\d{1,9}$/.test(ms) ? Number(ms) : /^\d{1,9}$/.test(seconds) ? Number(seconds) * 1000 : undefined;
}

/** @internal The cluster always gives a reason, so a failure without one is the connection's. */
export function fromTransport(failure: unknown, url: string): BothyError {
  const error = ConnectError.from(failure),
    reason = error.metadata.get("bothy-reason");
  const code = Code[error.code].replace(/(?<=.)[A-Z]/g, "_$&").toLowerCase();
  if (reason) return new BothyError(reason, error.rawMessage, code, retryAfterMs(error.metadata));
  if (error.code === Code.DeadlineExceeded) return new BothyError("DEADLINE_EXCEEDED", `${url} did not answer in time`);
  if (!/certificate/i.test(error.rawMessage)) return lost(`no answer from ${url}: ${error.rawMessage}`);
  const remedy = `set BOTHY_CA to the file of its authority (${error.rawMessage})`;
  return new BothyError(
    "UNTRUSTED_CERTIFICATE",
    `cannot trust the certificate of ${url}; ${remedy}`,
    "failed_precondition",
  );
}
