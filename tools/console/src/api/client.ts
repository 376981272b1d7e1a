// The public API over Connect, with the types of the TypeScript SDK.
import type { DescMethod, DescMethodStreaming, DescMethodUnary, Message } from "@bufbuild/protobuf";
import { createConnectTransport } from "@connectrpc/connect-web";
import { BothyError, fromTransport } from "sdk/errors.js";
import type { Api } from "sdk/generated/types.js";
import { METHODS } from "sdk/methods.js";
import { pack, unpack } from "sdk/values.js";
import type { Plain } from "sdk/values.js";

const CALL_MS_MAX = 120_000,
  PAGE_SIZE = 1000;

export interface Caller {
  secret: string;
  /** For the operator. */
  tenant?: string;
  /** The token has ended, or never was one. */
  onRefused?: (error: BothyError) => void;
}

const transport = createConnectTransport({
  baseUrl: location.origin,
  useBinaryFormat: true,
  // A terminal's shell is ended as its page closes, so that call must outlive the page.
  fetch: (url, options) => fetch(url, { ...options, keepalive: typeof url === "string" && url.endsWith("/Signal") }),
});

async function* call(caller: Caller, method: DescMethod, request: Plain, signal?: AbortSignal): AsyncGenerator<Plain> {
  const headers = {
    authorization: `Bearer ${caller.secret}`,
    ...(caller.tenant ? { "bothy-tenant": caller.tenant } : {}),
  };
  const message = pack(method.input, request),
    left = new AbortController();
  const either = AbortSignal.any(signal ? [signal, left.signal] : [left.signal]);
  try {
    if (method.methodKind === "unary") {
      const answer = await transport.unary(method as DescMethodUnary, either, CALL_MS_MAX, headers, message);
      yield unpack(method.output, answer.message);
      return;
    }
    const requests = { [Symbol.asyncIterator]: () => ({ next: () => Promise.resolve({ value: message }) }) };
    const answers = await transport.stream(method as DescMethodStreaming, either, undefined, headers, requests);
    for await (const answer of answers.message as AsyncIterable<Message>) yield unpack(method.output, answer);
  } catch (failure) {
    const error = fromTransport(failure, location.host);
    if (error.code === "unauthenticated") caller.onRefused?.(error);
    throw error;
  } finally {
    left.abort();
  }
}

function bind(caller: Caller, method: DescMethod, signal?: AbortSignal): unknown {
  const ask = async (request: Plain = {}) => (await collect(call(caller, method, request, signal), 1))[0] ?? {};
  if (method.methodKind !== "unary") return (request: Plain = {}) => call(caller, method, request, signal);
  if (!method.output.field.nextPageToken) return ask;
  return async function* (request: Plain = {}) {
    let pageToken: unknown;
    do {
      const page = await ask({ pageSize: PAGE_SIZE, ...request, pageToken });
      yield* page[method.output.fields[0]?.localName ?? ""] as unknown[];
      pageToken = page.nextPageToken;
    } while (pageToken);
  };
}

export function makeApi(caller: Caller, signal?: AbortSignal): Api {
  const api: Record<string, Plain> = {};
  for (const [name, method] of METHODS)
    (api[name.slice(0, name.indexOf("."))] ??= {})[method.localName] = bind(caller, method, signal);
  return api as unknown as Api;
}

export const ROWS_MAX = 100_000;

/** The first `most` of them. `show` gets what has come after each page. */
export async function collect<T>(items: AsyncIterable<T>, most = ROWS_MAX, show?: (soFar: T[]) => void): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) {
    if (all.push(item) >= most) break;
    if (all.length % PAGE_SIZE === 0) show?.([...all]);
  }
  return all;
}

/** Gives `otherwise` where the caller's role or token may not ask. */
export async function ifAllowed<T>(answer: Promise<T>, otherwise: T): Promise<T> {
  return answer.catch((error: unknown) => {
    if (error instanceof BothyError && error.reason === "PERMISSION_DENIED") return otherwise;
    throw error;
  });
}
