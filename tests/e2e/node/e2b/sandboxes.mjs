import assert from "node:assert/strict";
import { test } from "node:test";
import { ALL_TRAFFIC, ConnectionConfig, E2B, Sandbox, Secret } from "e2b";
import { eventually, unique } from "../support.mjs";
import { fails, out, sandboxFor, trustMocks } from "./support.mjs";

const ABSENT = "a".repeat(20);
const secondsLeft = async (sandbox) => Math.round(((await sandbox.getInfo()).endAt - Date.now()) / 60_000) * 60;
const isPaused = async (sandbox) => (await sandbox.getInfo()).state === "paused";

test("a sandbox is made, described, connected to and killed", async () => {
  const metadata = { user: "a", "a b&=": "é%+\n" + "x".repeat(1000), e2b: "mine" };
  const sandbox = await Sandbox.create({ metadata, envs: { A: "b" } }),
    id = sandbox.sandboxId;
  const info = await Sandbox.getFullInfo(id);
  assert.deepEqual(
    [info.metadata, info.state, info.templateId, info.cpuCount, info.memoryMB],
    [metadata, "running", "base", 1, 512],
  );
  assert.deepEqual([info.lifecycle, await secondsLeft(sandbox)], [{ onTimeout: "kill", autoResume: false }, 300]);
  const again = await new E2B({ httpVersion: "1.1" }).Sandbox.connect(id, { timeoutMs: 60_000 });
  assert.equal(await out(again, "echo $A $E2B_SANDBOX_ID $PWD $(whoami)"), `b ${id} /home/user user\n`);
  assert.equal(await secondsLeft(sandbox), 300);
  await sandbox.connect({ timeoutMs: 600_000 });
  assert.equal(await secondsLeft(sandbox), 600);
  await sandbox.setTimeout(120_000);
  assert.equal(await secondsLeft(sandbox), 120);
  const sleeper = await sandbox.commands.run("sleep 300", { background: true });
  assert.deepEqual(
    [await sandbox.isRunning(), await sandbox.kill(), await sandbox.kill(), await sandbox.isRunning()],
    [true, true, false, false],
  );
  await fails(sleeper.wait(), "TimeoutError", /sandbox was killed/);
  await fails(sandbox.files.read("a"), "TimeoutError", /sandbox was not found/);
  await fails(sandbox.commands.run("true"), "SandboxNotFoundError");
});

test("each call on a sandbox that is not there, or with a wrong key", async () => {
  for (const name of ["getInfo", "getMetrics", "connect", "pause", "betaPause", "fork", "createSnapshot"])
    await fails(Sandbox[name](ABSENT), "SandboxNotFoundError");
  await fails(Sandbox.setTimeout(ABSENT, 1000), "SandboxNotFoundError");
  await fails(Sandbox.updateNetwork(ABSENT, {}), "SandboxNotFoundError");
  await fails(Sandbox.create({ apiKey: "wrong" }), "AuthenticationError");
  await fails(Sandbox.list({ apiKey: "wrong" }).nextItems(), "AuthenticationError");
  await fails(Sandbox.create("absent"), "SandboxError", /404: template 'absent' not found/);
  await fails(Sandbox.create({ metadata: { a: "x".repeat(9000) } }), "SandboxError", /too large/);
});

test("what is refused says so", async (t) => {
  for (const options of [
    { mcp: { duckduckgo: {} } },
    { iam: { tokens: { a: Secret.iamToken({ audience: "a", tokenType: "JWT-SVID" }) } } },
    { network: { egressProxy: { address: "proxy.test:1080" } } },
    { network: { httpsPorts: [8443] } },
    { network: { maskRequestHost: "other.test" } },
    { network: { rules: { "api.test": [{ transform: { headers: { A: Secret.fill("name") } } }] } } },
  ])
    await fails(Sandbox.create(options), "SandboxError", /^501: .*(bothy|gateway)/);
  for (const name of ["create", "update", "getInfo", "exists", "destroy"])
    await fails(
      Secret[name]("name", ...(/create|update/.test(name) ? ["value"] : [])),
      "SecretError",
      /does not serve/,
    );
  await fails(Secret.list().nextItems(), "SecretError", /does not serve/);
  const sandbox = await sandboxFor(t);
  await fails(sandbox.getMcpToken(), "FileNotFoundError");
  assert.equal((await fetch(sandbox.getMcpUrl())).status, 502);
  ConnectionConfig.setIntegration("mine/1");
  assert.match(new ConnectionConfig().headers["User-Agent"], /mine\/1/);
  assert.equal(new ConnectionConfig().getHost("id", 1, "domain"), "1-id.domain");
});

test("the list has filters and pages", async (t) => {
  const metadata = { "a b": `${unique("é")} +%&=` },
    made = [];
  for (let i = 0; i < 3; i++) made.push(await sandboxFor(t, { metadata: { ...metadata, i: `${i}` } }));
  await made[1].pause();
  async function pages(query, more) {
    const found = [];
    for (const list = Sandbox.list({ query: { metadata, ...query }, ...more }); list.hasNext;)
      found.push((await list.nextItems()).map((each) => each.metadata.i).join(""));
    return found;
  }
  assert.deepEqual(
    [await pages({}, { limit: 2 }), await pages({}, { limit: 1, order: "asc" })],
    [
      ["21", "0"],
      ["0", "1", "2"],
    ],
  );
  assert.deepEqual([await pages({ state: ["paused"] }), await pages({ state: ["running"] })], [["1"], ["20"]]);
  assert.deepEqual([await pages({ template: "base" }), await pages({ template: "other" })], [["210"], [""]]);
  assert.deepEqual(await pages({ startedAfter: (await made[2].getInfo()).startedAt }), ["2"]);
  assert.deepEqual(await pages({ metadata: { ...metadata, i: "0" } }), ["0"]);
});

test("the timeout kills it or pauses it", async (t) => {
  const paused = await sandboxFor(t, { lifecycle: { onTimeout: "pause", autoResume: true } });
  const stopped = await sandboxFor(t, { lifecycle: { onTimeout: { action: "pause", keepMemory: false } } });
  const killed = await sandboxFor(t),
    commands = [];
  for (const each of [paused, stopped, killed])
    commands.push(await each.commands.run("sleep 300", { background: true }));
  for (const each of [paused, stopped, killed]) await each.setTimeout(1000);
  await fails(commands[2].wait(), "TimeoutError", /end of life/);
  await eventually(async () => (await isPaused(paused)) && (await isPaused(stopped)) && !(await killed.isRunning()));
  assert.deepEqual((await paused.getInfo()).lifecycle, { onTimeout: "pause", autoResume: true });
  assert.equal(await out(paused, "pgrep -c sleep"), "1\n");
  assert.equal(await out(await stopped.connect(), "pgrep -c sleep; true"), "0\n");
});

test("a pause keeps processes, unless it is asked not to, and lifts the timeout", async (t) => {
  const sandbox = await sandboxFor(t);
  const count = async () => (await sandbox.commands.list()).length;
  await (await sandbox.commands.run("sleep 300", { background: true })).disconnect();
  assert.deepEqual([await sandbox.pause(), await sandbox.betaPause(), await sandbox.isRunning()], [true, false, false]);
  assert.equal(Math.abs(await secondsLeft(sandbox)), 0);
  await fails(sandbox.setTimeout(1000), "SandboxNotFoundError");
  await sandbox.connect();
  assert.deepEqual([await sandbox.isRunning(), await count(), await secondsLeft(sandbox)], [true, 1, 300]);
  await sandbox.pause();
  await sandbox.connect({ onResume: "reboot" });
  assert.equal(await count(), 0);
  await (await sandbox.commands.run("touch kept; sleep 300", { background: true })).disconnect();
  await eventually(() => sandbox.files.exists("kept"));
  await sandbox.pause({ keepMemory: false });
  await sandbox.connect();
  assert.deepEqual([await count(), await sandbox.files.exists("kept")], [0, true]);
});

test("metrics", async (t) => {
  const sandbox = await sandboxFor(t);
  await (await sandbox.commands.run("timeout 30 sh -c 'while :; do :; done'", { background: true })).disconnect();
  await eventually(async () => (await sandbox.getMetrics()).some((each) => each.cpuUsedPct > 5));
  const last = (await sandbox.getMetrics()).at(-1);
  assert(last.memUsed > 0 && last.memTotal === 512 << 20 && last.diskTotal === 4 * 2 ** 30 && last.cpuCount === 1);
  assert.equal((await sandbox.getMetrics({ start: last.timestamp, end: last.timestamp })).length, 1);
  assert.deepEqual(await sandbox.getMetrics({ start: new Date(Date.now() + 60_000) }), []);
});

test("a snapshot outlasts its sandbox, and is a template", async (t) => {
  const origin = await Sandbox.create(),
    name = unique("saved");
  await origin.files.write("a", "first");
  const first = await origin.createSnapshot({ name });
  await origin.files.write("a", "second");
  const second = await origin.createSnapshot();
  await fails(origin.createSnapshot({ name: "Not A Name" }), "SandboxError", /^400/);
  await origin.kill();
  const list = Sandbox.listSnapshots({ sandboxId: origin.sandboxId, limit: 1 });
  assert.deepEqual(new Set([...(await list.nextItems()), ...(await list.nextItems())]), new Set([first, second]));
  assert.deepEqual(
    [list.hasNext, first.names, await Sandbox.listSnapshots({ name }).nextItems()],
    [false, [`${name}:default`], [first]],
  );
  for (const [template, text] of [
    [name, "first"],
    [second.snapshotId, "second"],
  ])
    assert.equal(await (await sandboxFor(t, { template })).files.read("a"), text);
  for (const [id, was] of [
    [name, true],
    [first.snapshotId, false],
    [second.snapshotId, true],
  ])
    assert.equal(await Sandbox.deleteSnapshot(id), was);
  assert.deepEqual(await origin.listSnapshots().nextItems(), []);
});

test("forks have the disk, and a timeout and tokens of their own", async (t) => {
  const origin = await sandboxFor(t, { metadata: { a: "b" }, network: { allowPublicTraffic: false } });
  await origin.files.write("a", "before");
  const forks = await origin.fork({ count: 2, timeoutMs: 1200_000 });
  await origin.files.write("a", "after");
  for (const fork of forks) {
    const { metadata, network } = await fork.getInfo();
    assert.deepEqual(
      [await fork.files.read("a"), metadata, network.allowPublicTraffic, await secondsLeft(fork)],
      ["before", { a: "b" }, false, 1200],
    );
    assert(fork.trafficAccessToken !== origin.trafficAccessToken && (await fork.kill()));
  }
  assert.equal(forks.length, 2);
});

test("getHost is public, unless it is asked not to be", async (t) => {
  const server =
    "require('http').createServer((q, r) => r.end(JSON.stringify(q.headers))).listen(8000, () => console.log())";
  async function serving(network) {
    const sandbox = await sandboxFor(t, { network });
    await new Promise((onStdout) => sandbox.commands.run(`node -e "${server}"`, { background: true, onStdout }));
    return [sandbox, (headers) => fetch(`https://${sandbox.getHost(8000)}/`, { headers })];
  }
  const [open, visitOpen] = await serving();
  assert.equal((await (await visitOpen()).json()).host, open.getHost(8000));
  const [closed, visit] = await serving({ allowPublicTraffic: false, maskRequestHost: "localhost:${PORT}" });
  const showing = (sandbox) => ({ "e2b-traffic-access-token": sandbox.trafficAccessToken });
  assert.deepEqual([(await visit()).status, (await visit(showing(open))).status], [401, 404]);
  const seen = await (await visit(showing(closed))).json();
  assert(seen.host === "localhost:8000" && !JSON.stringify(seen).includes(closed.trafficAccessToken));
});

test("network rules", async (t) => {
  const reach = (sandbox) => out(sandbox, "for host in api other; do curl -sf $host.test/ok || printf no; done");
  const sandbox = await sandboxFor(t);
  assert.deepEqual(
    [await reach(sandbox), await reach(await sandboxFor(t, { allowInternetAccess: false }))],
    ["okok", "nono"],
  );
  await sandbox.updateNetwork({ allowOut: ["api.test"], denyOut: [ALL_TRAFFIC] });
  const { allowOut, denyOut } = (await sandbox.getInfo()).network;
  assert.deepEqual([await reach(sandbox), allowOut, denyOut], ["okno", ["api.test"], [ALL_TRAFFIC]]);
  await sandbox.updateNetwork({ denyOut: [`${process.env.MOCK_HOST}/32`, process.env.MOCK_OTHER_HOST] });
  assert.equal(await reach(sandbox), "nono");
  await fails(sandbox.updateNetwork({ allowOut: ["not a host"] }), "SandboxError", /not a host/);

  const rules = { "api.test": [{ transform: { headers: { "X-Key": "s3cret" } } }] };
  await trustMocks(sandbox);
  for (const network of [{ rules }, {}]) {
    await sandbox.updateNetwork(network);
    assert.equal(await out(sandbox, "curl -sS https://api.test/ok?rule; env | grep -c s3cret; true"), "ok0\n");
  }
  await sandbox.updateNetwork({ rules, allowInternetAccess: false });
  await fails(sandbox.commands.run("curl https://api.test/ok?rule"), "CommandExitError");
});
