// Every method of the schema as a function: lists go through all their pages, and streams go on after a break.
import type { DescMethod } from "@bufbuild/protobuf";
import { CHANGES } from "./generated/schema.js";
import type * as types from "./generated/types.js";
import { METHODS } from "./methods.js";
import { Retries } from "./retry.js";
import { keyFor, only } from "./session.js";
import type { Session } from "./session.js";
import type { CallOptions, Many, Plain } from "./values.js";

/** These change something, but to do them twice does no harm, or the workspace keeps the key with the command. */
const HARMLESS =
  /\.(delete|set\w*|update|start|stop|sleep|save|cancel|resize|makeDirectory)$|^process\.run$|^task\.(finish|accept|rollback)$/;
/** These take as long as their work does. */
const SLOW = new RegExp(
  "^(sandbox|snapshot|cluster|invoice|browser)\\.|^process\\.(run|wait|write)$|^file\\.(move|remove)$|" +
    "^(workspace|service)\\.(create|fork|start|stop|save|delete)$|^task\\.(create|wait|rollback)$|^comment\\.wait$",
);

function isHarmless(name: string, request: Plain): boolean {
  return !CHANGES.has(name) || HARMLESS.test(name) || (name === "workspace.create" && Boolean(request.name));
}

function pastOutput(response: Plain): Plain {
  const { stdout, stderr } = response as types.ProcessServiceReadResponse,
    part = stdout ?? stderr;
  return part ? { [stdout ? "stdoutOffsetBytes" : "stderrOffsetBytes"]: part.offsetBytes + part.content.length } : {};
}

/** How a request moves past a response. Any other stream is opened again only if nothing has come yet. */
const ADVANCES: Record<string, ((response: Plain) => Plain) | undefined> = {
  "event.watch": ({ cursor }) => ({ cursor }),
  "process.read": pastOutput,
  "service.read": pastOutput,
};

function ask(session: Session, name: string, request: Plain, options: CallOptions): Promise<Plain> {
  const keyed = { ...options, idempotencyKey: keyFor(name, options) };
  return session.repeat(isHarmless(name, request), options.signal, () =>
    only(session.open<Plain>(name, request, [], keyed, SLOW.test(name) ? undefined : session.timeoutMs)),
  );
}

async function* pages(session: Session, name: string, list: string, request: Plain, options: CallOptions) {
  for (let { pageToken } = request, isFirst = true; isFirst || pageToken; isFirst = false) {
    const page = await ask(session, name, { ...request, pageToken }, options);
    yield* page[list] as unknown[];
    pageToken = page.nextPageToken;
  }
}

async function* follow(session: Session, name: string, request: Plain, options: CallOptions) {
  const advance = ADVANCES[name];
  for (let retries = new Retries(!CHANGES.has(name)), mayResume = true; ;) {
    try {
      for await (const response of session.open<Plain>(name, request, [], options)) {
        request = { ...request, ...advance?.(response) };
        mayResume = advance !== undefined;
        retries.progressed();
        yield response;
      }
      return;
    } catch (error) {
      if (!mayResume) throw error;
      await session.pause(retries, error, options.signal);
    }
  }
}

/** What has been taken from `requests` cannot be had again, so this is tried once. */
async function* converse(session: Session, name: string, given: Plain, requests: Many<Plain>, options: CallOptions) {
  const rest = (async function* () {
      yield* requests;
    })(),
    first = await rest.next();
  yield* session.open<Plain>(name, { ...first.value, ...given }, rest, options);
}

function bind(session: Session, name: string, method: DescMethod, given: Plain): unknown {
  const list = method.output.field.nextPageToken && method.output.fields[0]?.localName;
  if (method.proto.clientStreaming) {
    return (requests: Many<Plain>, options: CallOptions = {}) => {
      const responses = converse(session, name, given, requests, options);
      return method.proto.serverStreaming ? responses : only(responses);
    };
  }
  return (own: Plain = {}, options: CallOptions = {}) => {
    const request = { ...own, ...given };
    if (list) return pages(session, name, list, request, options);
    return (method.proto.serverStreaming ? follow : ask)(session, name, request, options);
  };
}

/** @internal With `workspace`, that is given to each method which takes one. */
export function makeApi(session: Session, workspace?: string): types.Api {
  const api: Record<string, Plain> = {};
  for (const [name, method] of METHODS) {
    const given = workspace !== undefined && method.input.field.workspace ? { workspace } : {};
    (api[name.slice(0, name.indexOf("."))] ??= {})[method.localName] = bind(session, name, method, given);
  }
  return api as unknown as types.Api;
}
