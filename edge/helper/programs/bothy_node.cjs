// A JavaScript context. V8's own REPL mode runs the code, so it may await at the top, and declare a name again.
"use strict";
const fs = require("node:fs");
const inspector = require("node:inspector");
const util = require("node:util");
const vm = require("node:vm");
const { isMainThread, parentPort, Worker, workerData } = require("node:worker_threads");

const TEXT_CHARS_MAX = 200_000,
  JSON_CHARS_MAX = 1_000_000,
  ROWS_MAX = 1000,
  COLUMNS_MAX = 100,
  CELLS_MAX = 20_000,
  CELL_CHARS_MAX = 200,
  PICTURE_BYTES_MAX = 4 << 20,
  BUSY_MS = 100,
  TERMINATE_MS = 2000;
const IMPORT =
  /(?<=^|^[ \t]*import\b[^\n;]*;(?:[^\n;]*;)*)[ \t]*import\s+(?:([\w$\s,*{}]+?)\s*from\s*)?(["'][^"'\n]+["'])[ \t]*;?|(?<![\w$.])import(?=\s*\()/gm;

/** As bothy_wire.text. @param {string} value @param {number} most */
function text(value, most) {
  const cut = `${value.slice(0, most / 2)}\n[... ${value.length} characters in all ...]\n${value.slice(-most / 2)}`;
  return Buffer.from(value.length > most ? cut : value)
    .toString()
    .replaceAll("\0", "\ufffd");
}

/** @param {RegExpExecArray} found of IMPORT */
function asScript([whole, names = "", from]) {
  if (!from) return "__import";
  const loaded = `await __import(${from})`,
    [, first, all, some] = /^(?:([\w$]+)\s*,?\s*)?(?:\*\s*as\s+([\w$]+)|(\{[^}]*\}))?$/.exec(names) ?? [];
  const declared = [
    first && `{ default: ${first} }`,
    all,
    some?.replace(/\s+as\s+/g, ": ").replace(/\s+/g, " "),
  ].flatMap((pattern) => (pattern ? [`const ${pattern} = ${loaded};`] : []));
  return (declared.join(" ") || `void ${loaded};`) + "\n".repeat(whole.split("\n").length - 1);
}

/** @param {string} code */
function parses(code) {
  try {
    return Boolean(new vm.Script(`async () => {${code}\n}`));
  } catch {
    return false;
  }
}

/** Only a module can import, and only a script keeps its variables. @param {string} code */
function withoutImports(code) {
  const all = [...code.matchAll(IMPORT)];
  /** @param {RegExpExecArray[]} some @param {RegExpExecArray} [spoilt] */
  const rewritten = (some, spoilt) =>
    some.reduceRight(
      (rest, found) =>
        rest.slice(0, found.index) +
        (found === spoilt ? "@" : "") +
        asScript(found) +
        rest.slice(found.index + found[0].length),
      code,
    );
  // One that a stray character does not spoil is in a string or a comment, and must stay as it is.
  return rewritten(all.filter((found) => !parses(rewritten(all, found))));
}

/** @param {unknown} value @returns {value is Record<string, unknown>} */
function isPlain(value) {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

/** @param {Record<string, unknown>[]} all */
function tabulate(all) {
  const names = [...new Set(all.slice(0, ROWS_MAX).flatMap(Object.keys))].slice(0, COLUMNS_MAX);
  const rows = all.slice(0, Math.min(ROWS_MAX, CELLS_MAX / names.length));
  /** @param {unknown} cell */
  const show = (cell = "") => text(typeof cell === "string" ? cell : util.inspect(cell), CELL_CHARS_MAX);
  return {
    table: {
      columns: names.map((name) => show(name)),
      rows: rows.map((row) => ({ cells: names.map((name) => show(row[name])) })),
      rowCount: all.length,
    },
    json: asJson(Object.fromEntries(names.map((name) => [name, rows.map((row) => row[name])]))),
  };
}

/** @param {unknown} value */
function asJson(value) {
  try {
    const json = JSON.stringify(value);
    return json.length > JSON_CHARS_MAX ? undefined : json;
  } catch {
    return undefined;
  }
}

/** @param {unknown} value */
function describe(value) {
  const plain = { text: text(util.inspect(value, { depth: 4 }), TEXT_CHARS_MAX) };
  if (Buffer.isBuffer(value) && value.length <= PICTURE_BYTES_MAX && value.toString("latin1", 0, 4) === "\x89PNG")
    return { ...plain, png: value.toString("base64") };
  if (Array.isArray(value) && value.length && value.every(isPlain)) return { ...plain, ...tabulate(value) };
  return Array.isArray(value) || isPlain(value) ? { ...plain, json: asJson(value) } : plain;
}

/** @param {unknown} error */
function describeError(error) {
  const isError = util.types.isNativeError(error),
    shown = util.inspect(error),
    ours = shown.search(/\n +at [^\n]*(node:inspector|bothy_node\.cjs)/);
  return {
    name: text(isError ? String(error.name) : "Error", 200),
    message: text(isError ? String(error.message) : typeof error === "string" ? error : shown, TEXT_CHARS_MAX / 2),
    traceback: text(ours < 0 ? shown : shown.slice(0, ours), TEXT_CHARS_MAX / 2),
  };
}

/** In a thread of its own, since the code may never let the main one hear of an interruption. */
async function readJobs() {
  const { fd, heard } = /** @type {{ fd: number, heard: Int32Array }} */ (workerData);
  const input = new (require("node:net").Socket)({ fd, writable: false });
  let number = 0;
  for await (const line of require("node:readline").createInterface({ input })) {
    const count = Atomics.load(heard, 0),
      job = { number, .../** @type {{ interrupt?: true }} */ (JSON.parse(line)) };
    ({ number } = job);
    parentPort?.postMessage(job);
    if (!job.interrupt || Atomics.wait(heard, 0, count, BUSY_MS) !== "timed-out") continue;
    // The next job waits for this, or it might be the one to be terminated.
    const session = new inspector.Session();
    session.connectToMainThread();
    await new Promise((resolve) => {
      session.post("Runtime.terminateExecution", resolve);
      setTimeout(resolve, TERMINATE_MS);
    });
    session.disconnect();
    parentPort?.postMessage(job); // The first may have been what was terminated.
  }
  process.kill(process.pid, "SIGKILL");
}

/** @param {(name: string) => Promise<unknown>} load @param {NodeJS.Require} ownRequire */
module.exports = function serve(load, ownRequire) {
  const [jobsFd = 0, eventsFd = 0] = process.argv.splice(1).map(Number),
    heard = new Int32Array(new SharedArrayBuffer(4)),
    session = new inspector.Session();
  /** @type {unknown} */
  let caught;
  /** @type {((error?: object) => void) | undefined} */
  let finish;
  const interrupted = { name: "KeyboardInterrupt", traceback: "KeyboardInterrupt" };

  /** @param {object} event */
  const emit = (event) => fs.writeFileSync(eventsFd, JSON.stringify(event) + "\n");

  /** The value that the inspector's handle stands for. @param {inspector.Runtime.RemoteObject} handle */
  function fetchValue({ objectId, unserializableValue, value }) {
    const argument = objectId ? { objectId } : unserializableValue ? { unserializableValue } : { value };
    session.post("Runtime.evaluate", { expression: "__catch", objectGroup: "run" }, (_, { result }) => {
      const call = { objectId: result.objectId, functionDeclaration: "function (it) { this(it) }" };
      session.post("Runtime.callFunctionOn", { ...call, arguments: [argument] });
    });
    return caught;
  }

  /** @param {{ code: string, env: Record<string, string>, number: number }} job */
  function run({ code, env, number }) {
    const before = Object.keys(env).map((name) => /** @type {const} */ ([name, process.env[name]]));
    Object.assign(process.env, env);
    /** @param {object} [error] */
    const end = (error) => {
      if (finish !== end) return; // It was interrupted, and has now ended after all.
      finish = undefined;
      for (const [name, value] of before)
        if (value === undefined) Reflect.deleteProperty(process.env, name);
        else process.env[name] = value;
      session.post("Runtime.releaseObjectGroup", { objectGroup: "run" });
      emit({ done: true, error });
    };
    finish = end;
    const expression = `${withoutImports(code)}\n//# sourceURL=<run-${number}>`;
    const options = { expression, replMode: true, awaitPromise: true, objectGroup: "run" };
    session.post("Runtime.evaluate", options, (failure, untyped) => {
      const answer = /** @type {inspector.Runtime.EvaluateReturnType} */ (untyped);
      if (finish !== end) return;
      if (failure) return end(interrupted);
      const thrown = answer.exceptionDetails?.exception;
      if (thrown) return end(describeError(fetchValue(thrown)));
      Promise.resolve(fetchValue(answer.result))
        .then((value) => {
          if (value !== undefined && finish === end) emit({ value: { ...describe(value), last: true } });
          end();
        })
        .catch((/** @type {unknown} */ error) => end(describeError(error)));
    });
  }

  Object.assign(globalThis, {
    require: ownRequire,
    display: (/** @type {unknown[]} */ ...values) => values.forEach((value) => emit({ value: describe(value) })),
    __import: load,
    __catch: (/** @type {unknown} */ value) => void (caught = value),
  });
  session.connect();
  // Otherwise what a full pipe refuses would wait in Node, and come after the run's end.
  for (const stream of [process.stdout, process.stderr])
    /** @type {{ _handle?: { setBlocking(on: boolean): void } }} */ (stream)._handle?.setBlocking(true);
  process.on("SIGINT", () => undefined); // That is for its subprocesses.
  process.on("uncaughtException", (error) => console.error("Uncaught", error));
  new Worker(__filename, { workerData: { fd: jobsFd, heard }, execArgv: [] }).on("message", (job) => {
    if (!job.interrupt) return run(job);
    Atomics.add(heard, 0, 1);
    Atomics.notify(heard, 0);
    finish?.(interrupted);
  });
};

if (!isMainThread) void readJobs();
