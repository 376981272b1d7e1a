// Whether, and when, to make a failed call again. No I/O.
import { BothyError } from "./errors.js";

const FIRST_DELAY_MS = 50,
  DELAY_MS_MAX = 2000;

/** The tries of one call. Its patience counts from the first of a run of failures. */
export class Retries {
  #sinceMs: number | undefined;
  #delayMs = FIRST_DELAY_MS;

  /** One that is not `harmless` to do twice is repeated after a lost connection, where its key protects it; but not
   * after an outage inside the cluster, since a program that restarts forgets keys. */
  constructor(readonly harmless: boolean) {}

  progressed(): void {
    this.#sinceMs = undefined;
    this.#delayMs = FIRST_DELAY_MS;
  }

  /** How long to wait before the next try, or undefined to give up. */
  delayMs(error: unknown, nowMs: number, patienceMs: number): number | undefined {
    if (!(error instanceof BothyError)) return undefined;
    // A closed port is the workspace's own affair, and no outage.
    const isOutage = this.harmless
      ? error.code === "unavailable" && error.reason !== "NOTHING_LISTENS"
      : error.reason === "CONNECTION_LOST";
    if (!isOutage && error.retryAfterMs === undefined) return undefined;
    this.#sinceMs ??= nowMs;
    // Spread out, or the callers that were refused together would come back together.
    const delayMs = (error.retryAfterMs ?? 0) + (this.#delayMs * (1 + Math.random())) / 2;
    this.#delayMs = Math.min(2 * this.#delayMs, DELAY_MS_MAX);
    return nowMs + delayMs < this.#sinceMs + patienceMs ? delayMs : undefined;
  }
}
