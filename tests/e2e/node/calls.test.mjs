import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { chmodSync, existsSync, readFileSync, readlinkSync, statSync, symlinkSync } from "node:fs";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import { Client, CommandFailed, lines, PIPE } from "bothy";
import { all, eventually, text, tree, unique } from "./support.mjs";

const client = new Client(),
  box = await client.sandbox(),
  NOISE = randomBytes(3_000_000);
after(() => box.close());

for (const [where, runner] of Object.entries({ workspace: box, sandbox: client })) {
  test(`a command in a ${where} gives its output, its input and its end`, async () => {
    const result = await runner.run("cat; echo $A $PWD >&2; exit 3", { stdin: NOISE, env: { A: "é" }, cwd: "/tmp" });
    assert(NOISE.equals(result.stdoutData));
    assert.deepEqual([result.exitCode, result.stderr], [3, "é /tmp\n"]);
    await assert.rejects(
      runner.run("echo why >&2; false", { check: true }),
      (error) => error instanceof CommandFailed && /why/.test(error.message),
    );
    await assert.rejects(runner.run(["no-such-program"]), { reason: "COMMAND_NOT_FOUND", code: "not_found" });
    assert.equal((await runner.run("sleep 60", { timeoutMs: 100 })).exitCode, 124);
    const cut = await runner.run("head -c 5000 /dev/zero", { maxOutputBytes: 1000 });
    assert.deepEqual([cut.stdoutData.length, cut.stdoutDroppedBytes], [1000, 4000]);
  });

  test(`a command in a ${where} is talked to, resized and cancelled`, async () => {
    const command = await runner.exec("printf '\\303'; read a; printf '\\251 %s\\n' $a; sleep 60", { stdin: PIPE });
    await command.write("word\n");
    assert.equal((await command.lines().next()).value, "é word");
    await command.cancel();
    assert((await command.wait()).exitCode > 128);
    await assert.rejects(command.write("late"), { reason: "PROCESS_ENDED" });
    const terminal = await runner.exec("read a; stty size", { terminal: { columns: 90 } });
    await terminal.resize(100, 30);
    await terminal.write("\n");
    assert.match((await terminal.wait()).stdout, /30 100/);
  });
}

test("closing a command, aborting it or a failure of its input ends it, and gives it no end of file", async () => {
  const runs = async () => (await box.run("pgrep -f '^sleep 4242'")).exitCode === 0;
  await (await box.exec("sleep 4242")).close();
  await assert.rejects(box.run("sleep 4242", { signal: AbortSignal.timeout(300) }), { name: "TimeoutError" });
  async function* broken() {
    yield "part";
    await sleep(200);
    throw new Error("the source broke");
  }
  await assert.rejects(box.run("cat && touch whole; sleep 4242", { stdin: broken() }), /the source broke/);
  await assert.rejects(box.files.write("whole", broken()), /the source broke/);
  await eventually(async () => !(await runs()));
  assert(!(await box.files.exists("whole")));
});

test("a sandbox takes inputs and gives outputs", async () => {
  const result = await client.run("mkdir out; cp big dir/a/b out; ln out/b out/twin; cat empty", {
    inputs: { big: NOISE, empty: "", dir: { localPath: tree({ "a/b": "deep" }) } },
    outputs: ["out", "none"],
    check: true,
  });
  assert(NOISE.equals(result.outputs.get("out/big")));
  assert.deepEqual(
    [text(result.outputs.get("out/b")), text(result.outputs.get("out/twin")), result.missingOutputs],
    ["deep", "deep", ["none"]],
  );
  await assert.rejects(client.run("true", { inputs: { a: { localPath: "absent" } } }), { code: "ENOENT" });
});

test("a spawned process is waited for, written to, attached to and read again", async () => {
  const process = await box.spawn("echo ready; read a; echo $a; read b; echo $b >&2", { openStdin: true });
  assert.equal(await process.waitForLine("^rea"), "ready");
  await assert.rejects(process.wait({ timeoutMs: 50 }), { reason: "DEADLINE_EXCEEDED" });
  await process.write("one\n");
  await (await process.attach()).close();
  const attached = await process.attach({ stdoutOffsetBytes: 6 });
  await attached.write("two\n");
  assert.equal((await attached.wait()).stdout, "one\n");
  assert.deepEqual(await all(lines(box.process(process.id).output(), "stdout")), ["ready", "one"]);
  assert.deepEqual([(await process.result()).stderr, (await process.info()).kind], ["two\n", "detached"]);
});

test("files are written, read, listed, searched, watched, moved and removed", async () => {
  const { files } = box,
    dir = unique("d");
  await files.makeDirectory(dir);
  const watch = await files.watch(dir);
  const info = await files.write(`${dir}/noise`, Readable.from([NOISE.subarray(0, 9), NOISE.subarray(9)]), {
    mode: 0o600,
  });
  assert.deepEqual(
    [info.sizeBytes, info.mode, info.type, info.modifyTime instanceof Date],
    [NOISE.length, 0o600, "regular", true],
  );
  for await (const event of watch) if (event.path.endsWith("/noise")) break;
  assert(NOISE.subarray(5, 15).equals(await files.readBytes(`${dir}/noise`, { offsetBytes: 5, lengthBytes: 10 })));
  for (const line of ["\ufeffone\n", "two\n"]) await files.write(`${dir}/é`, line, { append: true });
  await files.move(`${dir}/é`, `${dir}/text`);
  assert.equal(await files.readText(`${dir}/text`), "\ufeffone\ntwo\n");
  assert.deepEqual(
    (await all(files.list(dir, { pageSize: 1 }))).map((file) => file.name),
    ["noise", "text"],
  );
  assert.deepEqual(
    (await files.search(dir, { pattern: "^two" })).matches.map((match) => match.lineNumber),
    [2],
  );
  await assert.rejects(files.write(`${dir}/text`, "", { exclusive: true }), { reason: "FILE_EXISTS" });
  await files.remove(dir, { recursive: true });
  await assert.rejects(files.readText(`${dir}/text`), { reason: "FILE_NOT_FOUND" });
});

test("a tree goes up and comes down with its modes and links", async () => {
  const local = tree({ "bin/tool": NOISE, empty: "" }),
    back = tree(),
    remote = unique("t");
  chmodSync(`${local}/bin/tool`, 0o755);
  symlinkSync("bin/tool", `${local}/link`);
  assert.equal((await box.files.upload(local, remote)).fileCount, 5);
  await box.files.upload(`${local}/empty`, `${remote}/bin`);
  await box.run(`chmod u+s ${remote}/bin/tool`, { check: true });
  await box.files.download(`${remote}/.`, back);
  assert(NOISE.equals(readFileSync(`${back}/bin/tool`)) && existsSync(`${back}/bin/empty`));
  assert.deepEqual([statSync(`${back}/bin/tool`).mode & 0o7700, readlinkSync(`${back}/link`)], [0o700, "bin/tool"]);
  await box.files.uploadTar(box.files.downloadTar(remote, { gzip: true }), "again");
  assert(await box.files.exists(`again/${remote}/link`));
  await assert.rejects(box.files.download("absent", back), { reason: "FILE_NOT_FOUND" });
});

test("a port is a stream whose directions end apart", async () => {
  const server = "import socket; c = socket.create_server(('', 7000)).accept()[0]; c.sendall(c.makefile('rb').read())";
  await assert.rejects(box.connect(7000), { reason: "NOTHING_LISTENS" });
  await box.spawn(["python", "-c", server]);
  let connection;
  await eventually(async () => (connection = await box.connect(7000).catch(() => null)));
  assert(NOISE.equals(await buffer(connection.end(NOISE))));
});

test("values are plain in both directions, and a mistake is named before anything is sent", async () => {
  const options = {
    name: unique("w"),
    labels: { team: "a" },
    idle: { sleepAfterMs: 90_500 },
    resources: { diskBytes: 5 * 2 ** 30 },
    scheduling: { onNodeLoss: "wait" },
  };
  const workspace = await client.workspaces.create(options),
    info = await workspace.info();
  assert.deepEqual(
    [info.state, info.labels, info.idle.sleepAfterMs, info.resources.diskBytes, info.scheduling.onNodeLoss],
    ["running", { team: "a" }, 90_500, 5 * 2 ** 30, "wait"],
  );
  assert.deepEqual([workspace.created, (await client.workspaces.create(options)).created], [true, false]);
  assert.deepEqual([(await workspace.sleep()).state, (await workspace.stop()).state], ["asleep", "stopped"]);
  await workspace.delete();
  await workspace.delete({ missingOk: true });
  for (const [wrong, words] of [
    [{ nmae: "a" }, /has no nmae/],
    [{ idle: { sleepAfterMs: -1 } }, /sleepAfterMs/],
    [{ name: 1 }, /name/],
    [{ scheduling: { onNodeLoss: "panic" } }, /restart, wait/],
    [{ egress: { allow: "pypi" } }, /allow must be an array/],
  ])
    await assert.rejects(
      client.workspaces.create(wrong),
      (error) => error instanceof TypeError && words.test(error.message),
    );
});

test("code keeps its variables, and gives its output, its last value and its error", async () => {
  const heard = [],
    first = await box.runCode("x = 6; print('é')", { onStdout: (part) => heard.push(part) });
  assert.deepEqual([first.stdout, heard.join(""), (await box.runCode("x * 7")).text], ["é\n", "é\n", "42"]);
  assert.equal((await box.runCode("x", { language: "javascript" })).error.name, "ReferenceError");
  assert.deepEqual(
    (await all(box.contexts.list())).map(({ name }) => name),
    ["javascript", "python"],
  );
  assert.deepEqual(await box.contexts.interrupt({}), { interrupted: false });
  await assert.rejects(box.browser.open({}), { reason: "COMMAND_NOT_FOUND" });
});

test("an operator acts for a tenant, whose token sees only its own", async () => {
  const { tenant, secret } = await client.api.tenant.create({ name: unique("t"), createKey: true });
  const own = await client.forTenant(tenant.name).workspaces.create();
  const ids = async (as) => (await all(as.workspaces.list({ pageSize: 1000 }))).map(({ id }) => id);
  assert.deepEqual(await ids(client.withToken(secret)), [own.id]);
  assert((await ids(client.asOperator())).includes(own.id) && !(await ids(client)).includes(own.id));
  await assert.rejects(all(client.withToken(secret).api.tenant.list()), { code: "permission_denied" });
  await client.api.tenant.delete({ tenant: tenant.name });
  assert(!inspect([client, box], { depth: 9, showHidden: true }).includes(process.env.BOTHY_TOKEN));
});

test("more commands run at once than one connection takes", async () => {
  const commands = await Promise.all(Array.from({ length: 140 }, () => box.exec(["cat"], { stdin: PIPE })));
  const results = await Promise.all(
    commands.map(async (command, n) => {
      await command.write(String(n));
      command.closeStdin();
      return (await command.wait()).stdout;
    }),
  );
  assert.deepEqual(
    results,
    commands.map((_, n) => String(n)),
  );
});

test("a directory is packed without what it ignores, built and released", async () => {
  const project = unique("p"),
    logs = [];
  const source = tree({
    "a/keep.log": "",
    "a/drop.log": "",
    "node_modules/x": "",
    ".git/HEAD": "",
    ".bothyignore": "\ufeff**/*.log\r\n!a/keep.log\r\nnode_modules/\r\n",
    "bothy.yaml":
      "steps: {list: {run: find . -type f | sort, inputs: .}}\nrelease: {run: python -m http.server 80$N, env: {N: 80}, port: 8080}",
  });
  const release = await client.deploy(source, {
    project,
    onLog: (step, part) => step === "list" && logs.push(text(part)),
  });
  assert.deepEqual([release.state, logs.join("")], ["serving", "./.bothyignore\n./a/keep.log\n./bothy.yaml\n"]);
  await assert.rejects(client.deploy(source, { project, pipeline: "steps: {a: {run: exit 3}}" }), {
    reason: "STEP_FAILED",
  });
  assert(NOISE.equals(await buffer(client.blobs.read((await client.blobs.create(NOISE)).digest))));
  await client.api.environment.delete({ project, environment: "preview" });
  await client.api.project.delete({ project });
});
