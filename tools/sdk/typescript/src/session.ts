// Calls to one cluster as one caller: their connections, their headers and their retries.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { DescMethod, DescMethodStreaming, Message } from "@bufbuild/protobuf";
import type { Connections } from "./connections.js";
import { BothyError, fromTransport, hasReason } from "./errors.js";
import { CHANGES, FOR_OPERATOR, VERSION } from "./generated/schema.js";
import { METHODS } from "./methods.js";
import { Retries } from "./retry.js";
import { pack, unpack } from "./values.js";
import type { CallOptions, Many, Plain } from "./values.js";

/** How long a cluster that has never answered is tried: its address is more likely wrong than its edge restarting. */
const FIRST_CONTACT_MS = 1000;

export interface Caller {
  token: string;
  adminToken: string;
  tenant?: string | undefined;
  isOperator?: boolean;
}

function headerWord(what: string, value: string): string {
  if (/^[!-~]+$/.test(value)) return value;
  throw new BothyError("INVALID_ARGUMENT", `${what} is empty, or has a space or a character that is not ASCII in it`);
}

function headers(caller: Caller, name: string, request: Plain, key: string | undefined): Record<string, string> {
  const asOperator = caller.isOperator === true || FOR_OPERATOR.has(name) || request.operatorKey === true;
  const tenant = asOperator || request.tenant ? undefined : caller.tenant;
  // The ordinary token may be an operator's key too. The cluster refuses any other.
  const token = asOperator || request.tenant || tenant !== undefined ? caller.adminToken || caller.token : caller.token;
  if (!token)
    throw new BothyError("UNAUTHENTICATED", `there is no token; set BOTHY_${asOperator ? "ADMIN_" : ""}TOKEN`);
  return {
    "user-agent": `bothy-typescript/${VERSION}`,
    authorization: `Bearer ${headerWord("the token", token)}`,
    ...(tenant !== undefined && { "bothy-tenant": headerWord("the tenant's name", tenant) }),
    ...(key !== undefined && { "idempotency-key": headerWord("the idempotency key", key) }),
  };
}

export function keyFor(name: string, options: CallOptions): string | undefined {
  return options.idempotencyKey ?? (CHANGES.has(name) ? randomUUID() : undefined);
}

export class Session {
  readonly #caller: Caller; // Kept out of what console.log shows.

  constructor(
    readonly connections: Connections,
    caller: Caller,
    readonly timeoutMs: number,
    readonly retryForMs: number,
  ) {
    this.#caller = caller;
  }

  as(changes: Partial<Caller>): Session {
    return new Session(this.connections, { ...this.#caller, ...changes }, this.timeoutMs, this.retryForMs);
  }

  /** One try, of a method of any shape. A failure of `rest` cancels the call, so no part passes for the whole. */
  async *open<Response>(
    name: string,
    first: object,
    rest: Many<object>,
    options: CallOptions,
    timeoutMs?: number,
  ): AsyncGenerator<Response, void> {
    const method = METHODS.get(name) as DescMethod,
      call = new AbortController();
    const packed = pack(method.input, first as Plain);
    const fields = headers(this.#caller, name, first as Plain, options.idempotencyKey);
    const signal = options.signal ? AbortSignal.any([call.signal, options.signal]) : call.signal;
    const { transport, calls } = this.connections.take();

    async function* requests(): AsyncGenerator<Message> {
      yield packed;
      const source = (async function* () {
        yield* rest;
      })();
      try {
        for (;;) {
          const next = await source
            .next()
            .then((got) => (got.done ? undefined : pack(method.input, got.value as Plain)))
            .catch((error: unknown) => {
              call.abort(error);
              throw error;
            });
          if (!next) return;
          yield next;
        }
      } finally {
        void source.return(undefined);
      }
    }

    calls.add(call);
    try {
      signal.throwIfAborted();
      const response = await transport.stream(method as DescMethodStreaming, signal, timeoutMs, fields, requests());
      for await (const message of response.message) {
        this.connections.hasAnswered = true;
        yield unpack(method.output, message) as Response;
      }
    } catch (failure) {
      signal.throwIfAborted();
      const error = fromTransport(failure, this.connections.url);
      this.connections.hasAnswered ||= error.reason !== "CONNECTION_LOST";
      throw error;
    } finally {
      calls.delete(call);
      call.abort();
    }
  }

  /** Waits before the next try, or throws the error if there is to be none. */
  async pause(retries: Retries, error: unknown, signal?: AbortSignal): Promise<void> {
    const patienceMs = this.connections.hasAnswered ? this.retryForMs : Math.min(this.retryForMs, FIRST_CONTACT_MS);
    const delayMs = retries.delayMs(error, performance.now(), patienceMs);
    if (delayMs === undefined) throw error;
    await sleep(delayMs, undefined, { signal }).catch(() => signal?.throwIfAborted());
  }

  async repeat<T>(harmless: boolean, signal: AbortSignal | undefined, attempt: () => Promise<T>): Promise<T> {
    for (let retries = new Retries(harmless), earlier: unknown; ;) {
      try {
        return await attempt();
      } catch (error) {
        // A stream's repeat is refused if the first had arrived. What the caller must then hear of is the break.
        if (hasReason(earlier, "CONNECTION_LOST") && hasReason(error, "ALREADY_EXISTS")) throw earlier;
        earlier ??= error;
        await this.pause(retries, error, signal);
      }
    }
  }
}

/** The one response of a call, once its status has come too. */
export async function only<T>(responses: AsyncIterable<T>): Promise<T> {
  let answer: T | undefined,
    count = 0;
  for await (answer of responses) count++;
  if (count !== 1) throw new BothyError("MALFORMED", "the cluster did not send exactly one answer", "internal");
  return answer as T;
}
