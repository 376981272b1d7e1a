import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox } from "@e2b/code-interpreter";
import { fails, sandboxFor } from "./support.mjs";

test("runCode keeps state, and gives text, errors, tables and pictures", async (t) => {
  const sandbox = await sandboxFor(t, {}, Sandbox),
    seen = [];
  const note = ({ line, text }) => seen.push(line ?? text);
  const first = await sandbox.runCode(
    "import os, sys; x = 6; print('€' * 100_000); print(os.environ['A'], file=sys.stderr)",
    { envs: { A: "b" } },
  );
  assert.deepEqual(
    [first.logs.stdout.join(""), first.logs.stderr.join(""), first.text],
    ["€".repeat(1e5) + "\n", "b\n", undefined],
  );
  const second = await sandbox.runCode("print(end='a'); x * 7", { onStdout: note, onResult: note });
  assert.deepEqual([second.text, second.executionCount, seen], ["42", 2, ["a", "42"]]);
  const { error } = await sandbox.runCode("1 / 0");
  assert.deepEqual(
    [error.name, error.value, error.traceback.includes("1 / 0")],
    ["ZeroDivisionError", "division by zero", true],
  );
  const [table] = (await sandbox.runCode("import pandas; pandas.DataFrame({'a': [1, 2]})")).results;
  assert.deepEqual(
    [table.data, table.formats().slice(0, 1), table.toJSON().text],
    [{ a: [1, 2] }, ["html"], "   a\n0  1\n1  2"],
  );
  const plot = await sandbox.runCode("import matplotlib.pyplot as plt; plt.plot([1]); plt.show()");
  assert.match(plot.toJSON().results[0].png, /^iVBOR/);
  assert.deepEqual((await sandbox.runCode("({ a: await 1 })", { language: "js" })).results[0].json, { a: 1 });

  await fails(sandbox.runCode("x += 1\nwhile True: pass", { timeoutMs: 1000 }), "TimeoutError");
  assert.equal((await sandbox.runCode("x")).text, "7");
  await fails(sandbox.runCode("1", { language: "r" }), "NotFoundError", /no interpreter for r/);
  await fails(
    sandbox.runCode("print(1)\nwhile True: pass", { onStdout: () => void sandbox.kill() }),
    "TimeoutError",
    /killed/,
  );
  await fails(sandbox.listCodeContexts(), "TimeoutError", /not found/);
});

test("contexts", async (t) => {
  const sandbox = await sandboxFor(t, {}, Sandbox);
  const context = await sandbox.createCodeContext({ language: "javascript", cwd: "/tmp" });
  const run = async (code) => (await sandbox.runCode(code, { context })).text;
  assert.deepEqual([await run("let a = 1; process.cwd()"), await sandbox.listCodeContexts()], ["'/tmp'", [context]]);
  await sandbox.restartCodeContext(context);
  assert.equal(await run("typeof a + process.cwd()"), "'undefined/tmp'");
  await sandbox.removeCodeContext(context);
  for (const call of [
    () => run("1"),
    () => sandbox.restartCodeContext(context),
    () => sandbox.removeCodeContext(context.id),
  ])
    await fails(call(), "NotFoundError", /no context/);
  await fails(sandbox.createCodeContext({ language: "java" }), "NotFoundError", /no interpreter/);
});
