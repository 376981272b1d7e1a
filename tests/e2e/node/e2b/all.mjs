// Runs the tests beside this, and then checks that they have called every public method and that the manual names each.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { test } from "node:test";
import * as interpreter from "@e2b/code-interpreter";
import * as e2b from "e2b";

const uncalled = new Set(),
  remote = new Set();
/** These never reach a server. */
const LOCAL = /^(ConnectionConfig|ApiClient|LogEntry\w*|ReadyCmd|TemplateBase\.prototype|Result|Execution)\b/;

function watch(holder, label, hidden) {
  for (const [name, { value, writable }] of Object.entries(Object.getOwnPropertyDescriptors(holder))) {
    if (typeof value !== "function" || !writable || name === "constructor" || hidden.has(name)) continue;
    uncalled.add(`${label}.${name}`);
    if (!LOCAL.test(label)) remote.add(name);
    holder[name] = function (...given) {
      uncalled.delete(`${label}.${name}`);
      return value.apply(this, given);
    };
  }
}

const seen = new Set([Error, Function.prototype]);
for (const [name, module] of Object.entries({ e2b, "@e2b/code-interpreter": interpreter })) {
  const declared = readFileSync(
    createRequire(import.meta.url)
      .resolve(name)
      .replace(/\.js$/, ".d.ts"),
    "utf8",
  );
  const watchClass = (kind) => {
    if (typeof kind !== "function" || !kind.prototype || seen.has(kind) || kind === module.Template) return;
    seen.add(kind);
    const body = new RegExp(`^declare (?:abstract )?class ${kind.name}\\b[^]*?^}`, "m").exec(declared)?.[0];
    if (!body) return;
    const hidden = (word) =>
      new Set([...body.matchAll(new RegExp(`^  (?:private|protected) ${word}(\\w+)`, "gm"))].map((found) => found[1]));
    watch(kind, kind.name, hidden("static "));
    watch(kind.prototype, `${kind.name}.prototype`, hidden("(?!static )"));
    watchClass(Object.getPrototypeOf(kind));
  };
  Object.values(module).forEach(watchClass);
  if (module !== e2b) continue;
  // These classes are reached only through others.
  const sandbox = new e2b.Sandbox({ sandboxId: "none", envdVersion: "0.6.4" });
  for (const made of [sandbox.files, sandbox.commands, sandbox.pty, sandbox.git]) watchClass(made.constructor);
  for (const made of [e2b.Sandbox.list(), e2b.Sandbox.listSnapshots(), e2b.Secret.list()]) watchClass(made.constructor);
  const real = await e2b.Sandbox.create();
  const handles = [await real.commands.run("true", { background: true }), await real.files.watchDir(".", () => {})];
  await handles[0].wait();
  await handles[1].stop();
  await real.kill();
  for (const handle of handles) watchClass(handle.constructor);
  watch(e2b.Template, "Template", new Set());
}
const count = uncalled.size;

for (const name of ["sandboxes", "commands", "files", "git", "volumes", "templates", "code"])
  await import(`./${name}.mjs`);

test("every public method has been called, and the manual has each that reaches the cluster", () => {
  assert(count > 150, `only ${count} were found`);
  // Template is the same functions as TemplateBase, bound before they were watched.
  assert.deepEqual(
    [...uncalled].filter((name) => !/^TemplateBase\.\w+$/.test(name)),
    [],
  );
  const manual = readFileSync(new URL("../../../../docs/e2b.md", import.meta.url), "utf8");
  assert.deepEqual(
    [...remote].filter((name) => !new RegExp(`[\`.]${name}\``).test(manual)),
    [],
  );
});
