import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, text } from "../support.mjs";
import { fails, out, sandboxFor } from "./support.mjs";

test("a command has its output, status, user, directory and variables", async (t) => {
  const sandbox = await sandboxFor(t),
    { commands } = sandbox,
    seen = [];
  const options = { user: "root", cwd: "/tmp", envs: { A: "é" }, onStdout: (part) => seen.push(part) };
  const { stdout, stderr, exitCode, error } = await commands.run("echo $(whoami) $PWD $A; cat; echo e >&2", options);
  assert.deepEqual([stdout, seen.join(""), stderr, exitCode, error], ["root /tmp é\n", stdout, "e\n", 0, undefined]);
  await assert.rejects(commands.run("echo no; exit 3"), { exitCode: 3, stdout: "no\n", error: "exit status 3" });
  assert.equal(await out(sandbox, `python -c "print('€' * 3_000_000)"`), "€".repeat(3e6) + "\n");
  assert.equal(
    (await Promise.all(Array.from({ length: 20 }, () => out(sandbox, "pwd", { cwd: "~" })))).join(""),
    "/home/user\n".repeat(20),
  );
  await fails(commands.run("true", { cwd: "/absent" }), "InvalidArgumentError", /absent/);
  await fails(commands.run("true", { user: "absent" }), "AuthenticationError", /absent/);
  await fails(commands.run("sleep 300", { timeoutMs: 1500 }), "TimeoutError");
  await eventually(async () => !(await commands.list()).length);
});

test("one in the background is listed, left, joined, written to and killed", async (t) => {
  const { commands } = await sandboxFor(t);
  const first = await commands.run("cat", { background: true, stdin: true }),
    { pid } = first;
  assert.deepEqual(await commands.list(), [{ pid, cmd: "/bin/bash", args: ["-l", "-c", "cat"], envs: {} }]);
  await first.sendStdin("before ");
  await eventually(() => first.stdout);
  await first.disconnect();
  await fails((await commands.connect(pid, { timeoutMs: 1500 })).wait(), "TimeoutError");
  const second = await commands.connect(pid);
  await commands.sendStdin(pid, "after");
  await second.closeStdin();
  assert.equal((await second.wait()).stdout, "after");
  const sleeper = await commands.run("sleep 300", { background: true });
  await fails(sleeper.sendStdin("a"), "SandboxError", /stdin/);
  assert(await sleeper.kill());
  await assert.rejects(sleeper.wait(), { exitCode: -1 });
  assert.equal(await commands.kill(pid), false);
  for (const call of [() => commands.connect(pid), () => commands.sendStdin(pid, "a"), () => commands.closeStdin(pid)])
    await fails(call(), "NotFoundError", /not found/);
});

test("a terminal", async (t) => {
  const { pty } = await sandboxFor(t);
  let screen = "";
  const onData = (bytes) => void (screen += text(bytes));
  const first = await pty.create({ cols: 90, rows: 30, onData }),
    { pid } = first;
  const type = (line) => pty.sendInput(pid, Buffer.from(`${line}\n`));
  await type("stty size");
  await eventually(() => screen.includes("30 90"));
  await first.disconnect();
  const second = await pty.connect(pid, { onData });
  await pty.resize(pid, { cols: 50, rows: 20 });
  await type("stty size; exit 4");
  await assert.rejects(second.wait(), { exitCode: 4 });
  assert.match(screen, /20 50/);
  assert.deepEqual(
    [await pty.kill(pid), await pty.kill((await pty.create({ cols: 9, rows: 9, onData })).pid)],
    [false, true],
  );
  for (const call of [() => pty.connect(pid), () => type(""), () => pty.resize(pid, { cols: 1, rows: 1 })])
    await fails(call(), "NotFoundError");
  await fails(pty.create({ cols: 9, rows: 9, onData, cwd: "/absent" }), "InvalidArgumentError");
});
